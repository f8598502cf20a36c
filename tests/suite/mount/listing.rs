//! Directory listings: complete, stable under change, and within a small budget of descriptors.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::time::Duration;

use rustix::fs::{RawDir, SeekFrom};

use crate::support::*;

/// Reads on from the current position, a few entries a call, and gives each name to `visit`.
fn read_slowly(dir: &File, mut visit: impl FnMut(&str, u64)) {
    let mut buffer = [MaybeUninit::uninit(); 256];
    let mut entries = RawDir::new(dir, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry.unwrap();
        visit(entry.file_name().to_str().unwrap(), entry.next_entry_cookie());
    }
}

/// Makes `count` files, every third a hidden one, and returns all that a listing should show.
fn populate(fx: &Fixture, count: usize) -> BTreeSet<String> {
    let name = |i: usize| format!("{i}.{}", ["pem", "keep", "drop"][i % 3]);
    for i in 0..count {
        File::create(fx.workspace.join(name(i))).unwrap();
    }
    let visible = (0..count).map(name).filter(|name| !name.ends_with(".pem"));
    visible.chain([".".into(), "..".into()]).collect()
}

#[test]
fn each_visible_name_comes_once_while_entries_are_unlinked() {
    let fx = Fixture::new();
    let mut expected = populate(&fx, 5000);
    let view = fx.mount(["--deny-read", "*.pem"]);
    let dir = File::open(&view).unwrap();
    for pass in ["first", "rewound"] {
        let mut seen = BTreeSet::new();
        read_slowly(&dir, |name, _| {
            assert!(seen.insert(name.to_owned()), "{name} came twice in the {pass} pass");
            if name.ends_with(".drop") {
                fs::remove_file(view.join(name)).unwrap();
            }
        });
        let wrong: Vec<_> = seen.symmetric_difference(&expected).collect();
        assert!(wrong.is_empty(), "missing or extra in the {pass} pass: {wrong:?}");
        expected.retain(|name| !name.ends_with(".drop"));
        rustix::fs::seek(&dir, SeekFrom::Start(0)).unwrap();
    }
}

#[test]
fn a_saved_position_resumes_at_the_same_entry() {
    let fx = Fixture::new();
    populate(&fx, 600);
    let view = fx.mount(["--deny-read", "*.pem"]);
    let dir = File::open(&view).unwrap();
    let read_rest = || {
        let mut entries = Vec::new();
        read_slowly(&dir, |name, next| entries.push((name.to_owned(), next)));
        entries
    };
    let all = read_rest();
    for index in [300, 1, 150] {
        rustix::fs::seek(&dir, SeekFrom::Start(all[index].1)).unwrap();
        assert_eq!(read_rest(), all[index + 1..]);
    }
}

#[test]
fn an_entry_carries_the_type_and_inode_of_its_file() {
    let fx = Fixture::new();
    fx.sh("touch file; mkdir dir; ln -s dir link; mkfifo fifo").ok();
    let view = fx.mount([]);
    let entries: Vec<_> = fs::read_dir(&view).unwrap().map(Result::unwrap).collect();
    assert_eq!(entries.len(), 4);
    for entry in entries {
        let real = fx.workspace.stat(entry.file_name());
        assert_eq!((entry.file_type().unwrap(), entry.ino()), (real.file_type(), real.ino()));
    }
}

#[test]
fn a_large_tree_is_read_with_few_descriptors() {
    let fx = Fixture::new();
    for dir in 0..1000 {
        let dir = fx.workspace.mkdir(format!("{}/{dir}", dir % 30));
        for file in 0..50 {
            fs::write(dir.join(file.to_string()), "x").unwrap();
        }
    }
    let script = r#"(ulimit -n 256; axisfs mount . "$1")
        find "$1" -type f -exec cat {} + | wc -c"#;
    let walk = fx.sh(script).arg(&*fx.mountpoint()).timeout(Duration::from_secs(180));
    assert_eq!(walk.ok(), "50000\n");
}
