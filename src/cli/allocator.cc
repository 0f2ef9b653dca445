// The program allocates through jemalloc, since a server frees much on another thread than the one
// that allocated it, and that costs the C library's allocator a fifth of a decision's time. The
// libraries for Python and C leave the choice to the program that loads them.

// jemalloc reads its settings from this name. A thread of its own gives freed memory back to the
// system, also while the server is idle, as after a model has been unloaded.
extern "C" {
[[gnu::visibility("default")]] const char* malloc_conf =
    "background_thread:true,max_background_threads:1,dirty_decay_ms:1000";
}
