// Programs built outside the checkout, against an installed prefix.

#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

// The prefix is moved after installing, so nothing in it may name its own path.
constexpr char kBuildAndRun[] = R"sh(
cd "$WORK"
for component in runtime development; do
  "$CMAKE" --install "$BUILD" --prefix staged --component $component >&2
done
mv staged prefix
find prefix/include -type f -printf '%P\n' | LC_ALL=C sort
cp -r "$SOURCE" source
prefix/bin/firmlog create orders

"$CMAKE" -S source -B build -G "$GENERATOR" -DCMAKE_PREFIX_PATH="$PWD/prefix" >&2
"$CMAKE" --build build >&2
build/append_c "$SOCKET"
build/append_cpp

PKG_CONFIG_PATH=$(dirname "$(find "$PWD/prefix" -name firmlog.pc)"):${PKG_CONFIG_PATH-}
export PKG_CONFIG_PATH
"$CC" -std=c99 -Wall -Wextra -pedantic -Werror source/append.c \
  $(pkg-config --cflags --libs firmlog) -o append_c
"$CXX" -std=c++20 source/append.cc ${LDFLAGS-} \
  $(pkg-config --cflags --libs firmlog-cpp) -o append_cpp
LD_LIBRARY_PATH=$(pkg-config --variable=libdir firmlog) ./append_c "$SOCKET"
./append_cpp

prefix/bin/firmlog read orders
)sh";

// Programs may come to depend on whatever is installed.
constexpr char kInstalledHeaders[] = R"(firmlog.h
firmlog/append.h
firmlog/client.h
firmlog/commit.h
firmlog/consumer.h
firmlog/error.h
firmlog/limits.h
firmlog/queue_types.h
firmlog/reader.h
firmlog/records.h
firmlog/types.h
firmlog/v1/firmlog.proto
firmlog/worker.h
firmlog/writer.h
)";

TEST(InstallTest, CAndCppProgramsBuildWithCMakeAndWithPkgConfig) {
  const TestDaemon daemon;
  Process build({"bash", "-euc", kBuildAndRun},
                {.environment = {{"WORK", daemon.dir().path()},
                                 {"SOCKET", daemon.socket_path()},
                                 {"FIRMLOG_SERVER", daemon.ring_address()},
                                 {"BUILD", FIRMLOG_TEST_BUILD},
                                 {"SOURCE", FIRMLOG_TEST_SOURCE},
                                 {"CMAKE", FIRMLOG_TEST_CMAKE},
                                 {"GENERATOR", FIRMLOG_TEST_GENERATOR},
                                 {"CC", FIRMLOG_TEST_CC},
                                 {"CXX", FIRMLOG_TEST_CXX}}});
  const ProcessResult result = build.Wait(4 * kPatience);
  EXPECT_EQ(result.exit_code, 0) << result.err;
  EXPECT_EQ(result.out, std::string(kInstalledHeaders) +
                            "1\n2\n3\n4\nfrom C\nfrom C++\nfrom C\nfrom C++\n");
}

}  // namespace
}  // namespace firmlog::test
