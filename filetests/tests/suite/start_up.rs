//! `start.words` is checked in so that running tests needs no assembler.

use object::{Object, ObjectSection};
use std::path::Path;
use std::process::Command;

#[test]
fn the_words_are_what_the_source_assembles_to() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("runtime");
    let output = Command::new("llvm-mc-22")
        .args(["-triple=hexagon", "-mcpu=hexagonv66", "-filetype=obj", "-o", "-"])
        .arg(folder.join("start.s"))
        .output()
        .expect("scripts/install-tools installs llvm-mc-22");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let file = object::read::elf::ElfFile32::<object::Endianness>::parse(&*output.stdout).unwrap();
    let text = file.section_by_name(".text").unwrap();
    assert_eq!(text.relocations().count(), 0, "nothing would apply a relocation");

    let words = text.data().unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let words: Vec<_> = words.map(|word| format!("{word:08x}")).collect();
    let lines: String = words.chunks(8).map(|line| line.join(" ") + "\n").collect();
    if std::env::var_os("CRANELIFT_TEST_BLESS").is_some_and(|value| value == "1") {
        std::fs::write(folder.join("start.words"), &lines).unwrap();
    }
    assert_eq!(std::fs::read_to_string(folder.join("start.words")).unwrap(), lines);
}
