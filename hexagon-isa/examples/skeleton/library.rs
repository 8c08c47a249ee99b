use hexagon_isa::cranelift_codegen::Context;
use hexagon_isa::cranelift_codegen::settings::{self, Configurable};
use hexagon_isa::{Builder, Program, shared};

pub const NAME: &str = "libblend_skel.so";
/// What a FastRPC thread has by default.
const STACK_BYTES: u64 = 16 << 10;

pub fn build() -> anyhow::Result<Vec<u8>> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.enable("is_pic")?;
    let mut hexagon = Builder::from_name("hexagon-unknown-qurt")?;
    hexagon.enable("has_hvx")?;
    let backend = hexagon.finish(settings::Flags::new(flags))?;

    let mut program = Program::new(&backend);
    for func in cranelift_reader::parse_functions(include_str!("blend.clif"))? {
        let mut context = Context::for_function(func);
        let compiled = backend.compile(&mut context)?;
        program.add_function(&context.func, compiled)?;
    }
    for usage in program.stack_usage() {
        anyhow::ensure!(
            usage.depth < STACK_BYTES / 2,
            "{} leaves its callers too little stack",
            usage.symbol
        );
    }
    let mut options = shared::Options::new(NAME);
    options.exports = Some(vec!["blend_skel_handle_invoke".into()]);
    Ok(shared::write(&program, &options)?)
}
