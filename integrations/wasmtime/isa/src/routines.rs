//! The backend's routines, each compiled once for an ISA.

use crate::body::Body;
use crate::flags;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::settings::{self, Configurable};
use hexagon_isa::{Backend, Builder, RelocTarget, Routine};
use std::collections::BTreeMap;
use std::sync::OnceLock;

pub struct Routines {
    /// Always position-independent, since nothing relocates a routine after the text section builder.
    backend: Backend,
    bodies: BTreeMap<Routine, OnceLock<Body>>,
}

impl Routines {
    pub fn new(builder: &Builder, shared: &settings::Flags) -> CodegenResult<Self> {
        let mut pic = settings::builder();
        flags::copy(shared.iter(), &mut pic)?;
        pic.enable("is_pic").expect("`is_pic` is a shared setting");
        let bodies = Routine::ALL.iter().map(|&routine| (routine, OnceLock::new())).collect();
        Ok(Self { backend: builder.finish(settings::Flags::new(pic))?, bodies })
    }

    /// Compiles `routine` and those that it calls, unless that has been done.
    pub fn get(&self, routine: Routine) -> CodegenResult<&Body> {
        let cell = &self.bodies[&routine];
        if let Some(body) = cell.get() {
            return Ok(body);
        }
        let body = Body::new(&self.backend.compile_routine(routine)?)?;
        self.compile_callees(&body)?;
        Ok(cell.get_or_init(|| body))
    }

    /// Compiles the routines that `body` needs.
    pub fn compile_callees(&self, body: &Body) -> CodegenResult<()> {
        body.relocs.iter().try_for_each(|reloc| match reloc.target {
            RelocTarget::Routine(routine) => self.get(routine).map(drop),
            _ => Ok(()),
        })
    }
}
