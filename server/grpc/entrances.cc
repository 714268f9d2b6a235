#include "server/grpc/entrances.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/server_posix.h>
#include <sys/socket.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "server/grpc/bounds.h"

namespace firmlog::server {
namespace {

constexpr char kUserProperty[] = "firmlog_user";
constexpr unsigned kCertificateRefreshSeconds = 1;
// So that users without rights cannot crowd out those who have some.
constexpr size_t kMaxUnnamedUsers = kMaxSocketUsers / 4;

// Newer gRPC has replaced the calls that 1.51 needs.
template <typename Options, typename Provider>
void WatchCertificates(Options& options, const Provider& files, bool mutual) {
  if constexpr (requires { options.set_root_certificate_provider(files); }) {
    if (mutual) options.set_root_certificate_provider(files);
  } else {
    options.watch_identity_key_cert_pairs();
    if (mutual) options.watch_root_certs();
  }
  if (mutual) {
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
}

template <typename Options, typename Provider>
Options NewTlsOptions(const Provider& files) {
  if constexpr (requires { Options::Create(files); }) {
    return Options::Create(files).value();
  } else {
    return Options(files);
  }
}

std::shared_ptr<grpc::ServerCredentials> TcpCredentials(
    const security::TlsStore* tls) {
  if (tls == nullptr) return grpc::InsecureServerCredentials();
  const auto files =
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls->identity_path(), tls->identity_path(), tls->authorities_path(),
          kCertificateRefreshSeconds);
  auto options =
      NewTlsOptions<grpc::experimental::TlsServerCredentialsOptions>(files);
  WatchCertificates(options, files, !tls->authorities_path().empty());
  return grpc::experimental::TlsServerCredentials(options);
}

auto AddEntrance(grpc::ServerBuilder& builder,
                 std::shared_ptr<grpc::ServerCredentials> credentials) {
  return builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      std::move(credentials));
}

}  // namespace

Entrance AddTcpEntrance(grpc::ServerBuilder& builder,
                        const security::TlsStore* tls) {
  return AddEntrance(builder, TcpCredentials(tls));
}

void Enter(grpc::experimental::ExternalConnectionAcceptor& entrance,
           int listener, pmem::UniqueFd connection) {
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters
      parameters;
  parameters.listener_fd = listener;
  parameters.fd = connection.Release();
  entrance.HandleNewConnection(&parameters);
}

// gRPC runs it before each call, on what it knows of the call's connection.
class Entrances::UserMark final : public grpc::AuthMetadataProcessor {
 public:
  // Once, before its first connection.
  void SetUser(uid_t user) {
    const std::lock_guard lock(mutex_);
    identity_ = security::UserIdentity(user);
  }

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& /*metadata*/,
                       grpc::AuthContext* connection,
                       OutputMetadata* /*consumed*/,
                       OutputMetadata* /*response*/) override {
    const std::lock_guard lock(mutex_);
    if (connection->FindPropertyValues(kUserProperty).empty())
      connection->AddProperty(kUserProperty, identity_);
    return grpc::Status::OK;
  }

 private:
  std::mutex mutex_;
  std::string identity_;  // Guarded by `mutex_`.
};

Entrances::Entrances(grpc::ServerBuilder& builder, security::Security& security)
    : guard_(security.guard()), tcp_(AddTcpEntrance(builder, security.tls())) {
  // None can be added to a server that has started.
  while (guard_.restricts() && local_.size() < kMaxSocketUsers) {
    auto mark = std::make_shared<UserMark>();
    auto credentials = grpc::experimental::LocalServerCredentials(UDS);
    credentials->SetAuthMetadataProcessor(mark);
    local_.push_back(
        {std::move(mark), AddEntrance(builder, std::move(credentials))});
  }
}

Entrances::~Entrances() = default;

void Entrances::AdoptTcp(int listener, pmem::UniqueFd connection) {
  Enter(*tcp_, listener, std::move(connection));
}

absl::Status Entrances::AdoptUnix(grpc::Server& server, int listener,
                                  pmem::UniqueFd connection) {
  absl::Status status;
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (guard_.restricts() && getsockopt(connection.get(), SOL_SOCKET,
                                       SO_PEERCRED, &peer, &size) == 0) {
    if (UserEntrance* const own = EntranceOf(peer.uid)) {
      Enter(*own->entrance, listener, std::move(connection));
      return absl::OkStatus();
    }
    status = absl::ResourceExhaustedError(absl::StrFormat(
        "user %d is not recognised: the limit on users of the socket in one "
        "run is %d, and %d for one that the access file does not name",
        peer.uid, kMaxSocketUsers, kMaxUnnamedUsers));
  }
  grpc::AddInsecureChannelFromFd(&server, connection.Release());
  return status;
}

Entrances::UserEntrance* Entrances::EntranceOf(uid_t user) {
  const std::lock_guard lock(mutex_);
  const size_t index = std::ranges::find(users_, user) - users_.begin();
  if (index < users_.size()) return &local_[index];
  if (index == local_.size()) return nullptr;
  if (index >= kMaxUnnamedUsers &&
      !guard_.Knows(security::UserIdentity(user))) {
    return nullptr;
  }
  users_.push_back(user);
  local_[index].mark->SetUser(user);
  return &local_[index];
}

security::Credentials CredentialsOf(const grpc::ServerContext& call) {
  security::Credentials credentials;
  std::vector<std::string>& identities = credentials.identities;
  if (const auto connection = call.auth_context()) {
    for (const grpc::string_ref& user :
         connection->FindPropertyValues(kUserProperty)) {
      identities.emplace_back(user.data(), user.size());
    }
    // gRPC asks for a certificate only if it will verify it.
    for (const char* const property :
         {GRPC_X509_CN_PROPERTY_NAME, GRPC_PEER_DNS_PROPERTY_NAME,
          GRPC_PEER_URI_PROPERTY_NAME}) {
      for (const grpc::string_ref& name :
           connection->FindPropertyValues(property)) {
        std::string identity =
            security::CertificateIdentity({name.data(), name.size()});
        if (identities.empty() || identity != identities.front())
          identities.push_back(std::move(identity));
      }
    }
  }
  const auto& metadata = call.client_metadata();
  if (const auto sent = metadata.find("authorization");
      sent != metadata.end()) {
    constexpr absl::string_view kScheme = "Bearer ";
    const absl::string_view value(sent->second.data(), sent->second.size());
    // No rule can name the empty token, so any other scheme is refused.
    credentials.token =
        security::TokenIdentity(absl::StartsWithIgnoreCase(value, kScheme)
                                    ? std::string(value.substr(kScheme.size()))
                                    : "");
  }
  return credentials;
}

}  // namespace firmlog::server
