//! The allocator's hold on freed memory.

/// Returns freed pages to the system, which glibc otherwise keeps for the life of the process.
pub fn release_unused() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer and only walks the allocator's own lists.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// For a daemon, before it starts threads.
pub fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these take no pointer and only change settings.
    unsafe {
        // With a heap for each thread, every one would in time grow to the daemon's peak, and only
        // the first can be trimmed to its end.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Once a large block has been freed glibc would put the next in the heap, and so have to
        // zero every page of a worker's mostly untouched buffer.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
