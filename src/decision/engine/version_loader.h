#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "decision/engine/deployment.h"
#include "decision/engine/stores.h"
#include "decision/engine/upload.h"

namespace tael::decision {

// Loads a server's versions, wherever their files are: in a folder, in an upload, or in the copies
// that the state folder keeps. While a version is held anywhere, asking for it gives the same one.
// Safe to share among threads.
//
// A state folder's copy leaves out tables of customers, so that an erasure need not reach it. An
// upload with such a table is therefore also kept whole, in uploads/, for as long as it is held.
class VersionLoader {
 public:
  using VersionPtr = Deployment::VersionPtr;

  // The stores must have a state folder, and must outlive it.
  VersionLoader(Stores& stores, std::shared_ptr<const Backend> backend, ShareModel share_model);

  // With no name, the decision has the one that it gives itself.
  VersionPtr from_folder(const std::string& folder, const std::string& name = {});
  VersionPtr from_upload(const Upload& files, const std::string& name);
  // By the first digits of its hash. It lacks its tables of customers, unless `folder` has them or
  // they were uploaded. Throws NotFound.
  VersionPtr from_copy(std::string_view hash, const std::string& name, const std::string& folder);
  // Null unless it is held, and has its tables.
  VersionPtr held(const std::string& name, const std::string& hash);

  Upload files_of(const Version& version, const std::string& folder) const;

  // Removes the uploads whose versions are no longer held.
  void remove_unused_uploads();

 private:
  VersionPtr hold(std::shared_ptr<const Decision> decision);
  std::string tables_of(std::string_view hash, const std::string& folder) const;

  Stores& stores_;
  const std::shared_ptr<const Backend> backend_;
  const ShareModel share_model_;
  const std::string uploads_;

  std::mutex uploads_mutex_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<const Version>>
      held_;  // By hash, name.
};

}  // namespace tael::decision
