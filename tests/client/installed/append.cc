#include <firmlog/client.h>

#include <iostream>

int main() {
  const auto client = firmlog::Client::Connect();
  const auto stored =
      client.ok() ? (*client)->Append("orders", "from C++") : client.status();
  if (!stored.ok()) {
    std::cerr << stored.status().message() << '\n';
    return 1;
  }
  std::cout << stored->last_lsn << '\n';
}
