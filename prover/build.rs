//! Writes the ISLE files that declare CLIF and the table, as the backend's own build does.

fn main() -> Result<(), String> {
    let out = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for input in hexagon_isle::generate(out.as_ref())? {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    Ok(())
}
