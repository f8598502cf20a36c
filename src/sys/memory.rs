//! The allocator's hold on freed memory.

/// Returns freed pages to the system, which glibc otherwise keeps for the life of the process.
pub fn release_unused() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer and only walks the allocator's own lists.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps large blocks out of the heap. Once one has been freed glibc would put the next there, and
/// so have to zero every page of a worker's mostly untouched buffer.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer and only changes a setting.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
