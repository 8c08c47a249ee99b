//! Decoding, the header and the scan, and the parser on whatever the scan lets through.

#![no_main]

use hexagon_filetests::{ClifFile, Source};

fn read(source: &Source) -> Option<String> {
    let file = match ClifFile::scan(source) {
        Ok(file) => file,
        Err(error) => return Some(error.to_string()),
    };
    let parse_error = file.functions().iter().find_map(|text| text.parse().err());
    parse_error.or(file.settings().err()).map(|error| error.to_string())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(message) = read(&Source::new("in.clif", bytes)) {
        assert!(message.starts_with("in.clif:"), "{message}");
        assert!(!message.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{message}");
    }
});
