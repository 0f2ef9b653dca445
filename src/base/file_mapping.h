#pragma once

namespace tael {

// From now on map_file reads. For a process that must outlive a file that is rewritten in place,
// which through a mapping would change its contents or raise SIGBUS.
void stop_mapping_files();

}  // namespace tael
