# Checks the formatting of the C and C++ sources.
packages=(clang-format-19)

run() {
  find_sources -name '*.cc' -o -name '*.c' -o -name '*.h' |
    xargs -0 clang-format-19 --dry-run -Werror
}
