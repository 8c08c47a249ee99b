//! A failure never damages an output file, nor leaves half of one.

use crate::{Folder, SAMPLE, assert_contains};

#[track_caller]
fn assert_untouched(folder: &Folder) {
    assert_eq!(folder.succeed("ls -A; cat out.o"), "in.clif\nout.o\nold");
}

#[test]
fn a_late_error_keeps_the_old_object() {
    let folder = Folder::with(format!("{SAMPLE}function %bad() {{ oops }}"));
    folder.write("out.o", "old");
    folder.fail("clif-util compile in.clif -o out.o");
    assert_untouched(&folder);
}

#[test]
fn a_write_that_fails_keeps_the_old_object() {
    let folder = Folder::with(SAMPLE);
    folder.write("out.o", "old");
    let message = folder.fail("trap '' XFSZ; ulimit -f 0; clif-util compile in.clif -o out.o");
    assert_contains(&message, &["cannot write out.o"]);
    assert_untouched(&folder);

    let message = folder.fail("clif-util compile -p in.clif -o out.o > /dev/full");
    assert_contains(&message, &["cannot write standard output", "No space left"]);
    assert_untouched(&folder);
}

#[test]
fn a_device_is_written_in_place() {
    let folder = Folder::with(SAMPLE);
    assert_contains(&folder.fail("clif-util compile in.clif -o /dev/full"), &["No space left"]);
    folder.succeed("clif-util compile in.clif -o /dev/null && test -c /dev/null");
}

#[test]
fn a_closed_pipe_is_no_error_and_the_object_is_still_written() {
    let many = (0..400).map(|n| SAMPLE.replace('%', &format!("%n{n}"))).collect::<String>();
    let folder = Folder::with(many);
    folder.succeed("clif-util compile -p -D in.clif -o out.o | true");
    folder.succeed("clif-util compile - -o - < in.clif | cmp - out.o");
    folder.succeed("clif-util cat in.clif | true");
}

#[test]
fn links_and_permissions_are_kept() {
    let folder = Folder::with(SAMPLE);
    let modes = folder.succeed(
        "umask 022; clif-util compile in.clif -o new.o
         echo old > real.o; chmod 640 real.o; ln -s real.o link.o
         clif-util compile in.clif -o link.o && cmp new.o real.o && stat -c %A new.o real.o link.o",
    );
    assert_eq!(modes, "-rw-r--r--\n-rw-r-----\nlrwxrwxrwx\n");
}

#[test]
fn an_input_is_not_overwritten() {
    let folder = Folder::with(SAMPLE);
    assert_contains(&folder.fail("clif-util compile in.clif -o ./in.clif"), &["also an input"]);
    assert_eq!(folder.read("in.clif"), SAMPLE.as_bytes());
}
