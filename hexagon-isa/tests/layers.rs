//! No module imports from a layer above its own.

use std::fs;
use std::path::Path;

/// From the bottom up, as `lib.rs` declares them.
fn layers(lib: &str) -> Vec<&str> {
    lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect()
}

/// The first name of each path from the crate's root in `code`. `depth` modules lie above the file.
fn roots(code: &str, depth: usize) -> Vec<String> {
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    // An inline module of tests is one level deeper, and may use any layer.
    let code: String = lines.take_while(|&line| line != "mod tests {").collect();
    let code = code.replace(&"super::".repeat(depth), "crate::").replace(' ', "");
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let name =
            |text: &str| text.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
        let mut braces = 0;
        names.extend((!path.starts_with('{')).then(|| name(path)));
        for (index, c) in path.char_indices().filter(|_| path.starts_with('{')) {
            braces += i32::from(c == '{') - i32::from(c == '}');
            match (braces, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(name(&path[index + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name: &String| !name.is_empty());
    names
}

/// Adds a line to `faults` for each import below `path` that is not from one of `allowed`.
fn visit(path: &Path, depth: usize, allowed: &[&str], faults: &mut Vec<String>) -> usize {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return 0;
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let own_depth = |entry: &Path| depth + usize::from(!entry.ends_with("mod.rs"));
        return entries.map(|entry| visit(&entry, own_depth(&entry), allowed, faults)).sum();
    }
    let names = roots(&fs::read_to_string(path).unwrap(), depth);
    let wrong = names.iter().filter(|name| !allowed.contains(&name.as_str()));
    faults.extend(wrong.map(|name| format!("{} imports `{name}`", path.display())));
    names.len()
}

#[test]
fn imports_point_down() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    let (layers, mut faults, mut imports) = (layers(&lib), Vec::new(), 0);
    for (index, layer) in layers.iter().enumerate() {
        let path = Some(source.join(layer)).filter(|folder| folder.is_dir());
        let path = path.unwrap_or_else(|| source.join(format!("{layer}.rs")));
        imports += visit(&path, 1, &layers[..=index], &mut faults);
    }
    assert_eq!(layers.len() + 1, fs::read_dir(source).unwrap().count(), "a module is no layer");
    assert!(imports > 300, "only {imports} imports were found");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_way_to_name_the_root_is_seen() {
    let code =
        "use crate::{mir::{Block, Inst},\n opt};\n// crate::output\nsuper::super::pack::run();";
    assert_eq!(roots(code, 2), ["mir", "opt", "pack"]);
}
