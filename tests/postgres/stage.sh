# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads `packages`.
# What the stages and the benchmark of firmlog-postgres share.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" libxml2 libreadline-dev procps tzdata)

# Into build/tools/postgresql-debian and build/tools/postgresql.
install_postgres() {
  local server
  if [[ ! -d build/tools/postgresql-debian ]]; then
    server=$(apt-cache depends postgresql | grep -om 1 'postgresql-[0-9]\+')
    mkdir -p build/tools
    unpack_packages build/tools/postgresql-debian "$server" "${server/-/-client-}"
  fi
  install_conda_package postgresql=18.6
}

# run_postgres_tests [PYTEST ARGUMENTS]
run_postgres_tests() {
  install_postgres
  install_etcd build/tools/bin
  install_python_tools
  [[ -n ${FIRMLOG_BUILD-} ]] || build_programs
  build/venv/bin/pytest --dist=worksteal tests/postgres "$@"
}
