fn main() -> wasmtime::Result<()> {
    hexagon_wasmtime_scripts::run()
}
