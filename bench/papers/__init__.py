"""The experiments of the papers behind firmlog, beside their published ratios."""
