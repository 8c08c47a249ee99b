//! Writes `libblend_skel.so`: a FastRPC skeleton with an HVX kernel, for a phone's compute DSP.

mod library;

fn main() -> anyhow::Result<()> {
    Ok(std::fs::write(library::NAME, library::build()?)?)
}
