// What a whole store survives.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_STORE_TRAITS_H_
#define FIRMLOG_SERVER_ENGINE_STORE_STORE_TRAITS_H_

#include <string>

#include "pmem/medium.h"
#include "server/engine/store/segment_store.h"

namespace firmlog::engine {

// The medium's traits are the journal's, but records end up in the archive,
// which may even be a mount of its own.
inline pmem::MediumTraits StoreTraits(const pmem::Medium& medium,
                                      const std::string& data_dir) {
  pmem::MediumTraits traits = medium.traits();
  for (const std::string& directory :
       {data_dir, SegmentStore::DirectoryIn(data_dir)}) {
    const std::string doubt = medium.DoubtAbout(directory);
    if (doubt.empty() || !traits.survives_power_loss) continue;
    traits.survives_power_loss = false;
    traits.remark = doubt;
  }
  return traits;
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_STORE_TRAITS_H_
