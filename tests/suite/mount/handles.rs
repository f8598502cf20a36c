//! A descriptor or a working directory stays with its object, whatever happens to the name.

use std::fs::{self, File, Permissions};
use std::io::{Write, read_to_string};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::OFlags;

use super::open;
use crate::support::*;

/// Ways in which `dir/file` loses its name. Each runs on the host and in the view.
const DISPLACEMENTS: [&str; 5] = [
    "rm dir/file; echo other > dir/file",
    "echo other > next; mv next dir/file",
    "mv dir/file dir/moved; echo other > dir/file",
    "mv dir moved; mkdir dir; echo other > dir/file",
    "rm -r dir; mkdir dir; echo other > dir/file",
];

/// Opens `dir/file`, displaces it, and gives the descriptor to `check`.
fn after_each_displacement(
    content: &str,
    flags: OFlags,
    check: impl Fn(File) -> std::io::Result<()>,
) {
    let fx = Fixture::new();
    let view = fx.mount([]);
    for (number, displacement) in DISPLACEMENTS.iter().enumerate() {
        for (side, name) in [(&fx.workspace, "host"), (&*view, "view")] {
            let case = format!("{name}{number}");
            eprintln!("{name}: {displacement}");
            fx.workspace.write(format!("{case}/dir/file"), content);
            let path = view.join(&case).join("dir/file");
            // The second open finds everything cached.
            open(&path, flags).unwrap();
            let file = open(&path, flags).unwrap();
            fx.sh(displacement).dir(side.join(&case)).ok();
            assert_eq!(fs::read_to_string(&path).unwrap(), "other\n");
            check(file).unwrap();
            let successor = fx.workspace.mkdir(format!("{case}/dir"));
            assert_eq!(successor.read("file"), "other\n");
            assert_ne!(successor.stat("file").mode() & 0o777, 0o710);
        }
    }
}

#[test]
fn a_reader_keeps_the_content_that_it_opened() {
    for content in ["small".to_owned(), "large".repeat(500_000)] {
        after_each_displacement(&content, OFlags::RDONLY, |file| {
            assert_eq!(file.metadata()?.len(), content.len() as u64);
            assert!(read_to_string(&file)? == content);
            Ok(())
        });
    }
}

#[test]
fn a_writer_keeps_the_file_that_it_opened() {
    after_each_displacement("old", OFlags::RDWR, |mut file| {
        file.write_all(b"new text")?;
        file.set_len(5)?;
        file.set_permissions(Permissions::from_mode(0o710))?;
        file.sync_all()?;
        assert_eq!(file.metadata()?.len(), 5);
        Ok(())
    });
}

#[test]
fn a_shell_works_on_in_a_directory_that_the_host_renames() {
    let fx = Fixture::new();
    fx.workspace.write("old/sub/file", "text ");
    let view = fx.mount([]);
    let script = "echo ready; read; cat file; echo new > made; ls";
    let mut shell = fx.sh(script).dir(view.join("old/sub")).spawn();
    shell.expect("ready");
    fs::rename(fx.workspace.join("old"), fx.workspace.join("new")).unwrap();
    eventually("the view has the new name", || view.list("") == ["new"]);
    shell.send("\n");
    let output = shell.wait();
    assert_eq!(output.stdout, "ready\ntext file\nmade\n", "{output}");
    assert_eq!(fx.workspace.read("new/sub/made"), "new\n");
}

#[test]
fn a_running_program_survives_its_replacement() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let script = r#"cp /bin/bash tool; cp /bin/true next
        ./tool -c 'mv next tool; printf "%s\n" "$((6 * 7))"'; ./tool -c 'exit 1'"#;
    assert_eq!(fx.sh(script).dir(&view).ok(), "42\n");
}
