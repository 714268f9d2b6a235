# Checks the shell scripts.
packages=(shellcheck)

run() {
  local file scripts=()
  while IFS= read -r -d '' file; do
    if [[ $file == *.sh ]] || head -n 1 "$file" | grep -qE '^#!.*[/ ](ba)?sh\b'; then
      scripts+=("$file")
    fi
  done < <(find_sources -name '*.sh' -o -perm -u+x)
  shellcheck --external-sources "${scripts[@]}"
}
