//! The allocator's hold on freed memory.

use std::alloc::{GlobalAlloc, Layout, System};

/// The system's allocator, asked for fewer different sizes.
///
/// For every thread, glibc holds back seven freed blocks of each size up to a kilobyte. With all 64
/// sizes in use, a daemon would go on growing for hours as those places fill. For the same reason no
/// block is resized in place, which frees a remainder of any size.
pub struct Allocator;

/// Hash tables of 8, 16 and 32 small entries just fit. The last is too large to be held back.
const STEPS: [usize; 4] = [152, 296, 568, 1048];
/// Nodes and names, of which there are many, are no larger.
const MOST_EXACT: usize = 88;

fn rounded(layout: Layout) -> Layout {
    let size = layout.size();
    let step = STEPS.into_iter().find(|&step| MOST_EXACT < size && size <= step);
    step.and_then(|step| Layout::from_size_align(step, layout.align()).ok()).unwrap_or(layout)
}

// SAFETY: each call goes to `System` with a layout that is no smaller, and the same for one block.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc(rounded(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc_zeroed(rounded(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, rounded(layout)) }
    }
}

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
