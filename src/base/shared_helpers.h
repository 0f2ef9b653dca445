#pragma once

namespace tael {

// From now on, the ThreadPools of one size share their threads: a pool borrows a set for each loop,
// and another set is started only if all are in use. It is for a process that has far more pools
// than ever work at once, as a server of many models does.
void share_helper_threads();

}  // namespace tael
