"""What the long tests of the Kafka port share."""

import pytest

pytest.register_assert_rewrite("programs")
