//! Lays out a text section, resolves the calls within it, and adds the routines that it needs.
//!
//! A call reaches 8 MiB. So the section is cut into stretches, and each is followed by an island
//! with a veneer for every callee that is not known to be near. Most sections are one stretch.

use crate::body::{self, PC_RELATIVE};
use crate::routines::Routines;
use crate::stencil::reloc_kind;
use cranelift_codegen::TextSectionBuilder;
use cranelift_codegen::binemit::{Addend, Reloc};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use hexagon_isa::{RelocKind, RelocTarget, Routine};
use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

/// The longest stretch. Its island is at most twice as long, so each call reaches its veneer.
pub const STRETCH: usize = 2 << 20;

/// `{ jump ##0 }`, which changes no register.
const VENEER: [u8; 8] = 0x5800_c000_0000_4000_u64.to_le_bytes();

pub struct TextSection {
    routines: Arc<Routines>,
    bytes: Vec<u8>,
    starts: BTreeMap<Target, u32>,
    functions: usize,
    stretch_start: usize,
    /// The calls in this stretch that may need a veneer.
    short: Vec<Reference>,
    /// The references that reach everywhere.
    long: Vec<Reference>,
    force_veneers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Function(usize),
    Routine(Routine),
}

struct Reference {
    offset: u32,
    kind: RelocKind,
    addend: i32,
    target: Target,
}

impl Reference {
    fn patch(&self, bytes: &mut [u8], start: u32) -> bool {
        body::patch(bytes, self.offset, self.kind, start.wrapping_add_signed(self.addend))
    }
}

impl TextSection {
    pub fn new(routines: Arc<Routines>) -> Self {
        Self {
            routines,
            bytes: Vec::new(),
            starts: BTreeMap::new(),
            functions: 0,
            stretch_start: 0,
            short: Vec::new(),
            long: Vec::new(),
            force_veneers: false,
        }
    }

    fn place(&mut self, bytes: &[u8], alignment: u32) -> u32 {
        body::pad(&mut self.bytes, alignment);
        let start = u32::try_from(self.bytes.len()).expect("a text section fits the address space");
        self.bytes.extend(bytes);
        start
    }

    /// As `place`, but first ends the stretch if `bytes` would make it too long.
    fn place_in_stretch(&mut self, bytes: &[u8], alignment: u32) -> u32 {
        if self.bytes.len() + bytes.len() - self.stretch_start > STRETCH {
            self.end_stretch();
        }
        self.place(bytes, alignment)
    }

    fn end_stretch(&mut self) {
        let mut veneers = BTreeMap::new();
        for call in take(&mut self.short) {
            let known = self.starts.get(&call.target).filter(|_| !self.force_veneers);
            if !known.is_some_and(|&start| call.patch(&mut self.bytes, start)) {
                let veneer =
                    *veneers.entry(call.target).or_insert_with(|| self.veneer(call.target));
                assert!(call.patch(&mut self.bytes, veneer), "a call reaches its island");
            }
        }
        self.stretch_start = self.bytes.len();
    }

    fn veneer(&mut self, target: Target) -> u32 {
        let start = self.place(&VENEER, 4);
        self.add(start, RelocKind::B32PcrelX, 0, target);
        self.add(start + 4, RelocKind::B22PcrelX, 4, target);
        start
    }

    fn add(&mut self, offset: u32, kind: RelocKind, addend: i32, target: Target) {
        let list = if body::is_short_branch(kind) { &mut self.short } else { &mut self.long };
        list.push(Reference { offset, kind, addend, target });
    }

    fn resolve(&mut self, offset: u64, reloc: Reloc, addend: Addend, target: Target) -> bool {
        let kind = PC_RELATIVE.into_iter().find(|&kind| reloc_kind(kind) == reloc);
        let (Some(kind), Ok(offset), Ok(addend)) = (kind, offset.try_into(), addend.try_into())
        else {
            return false;
        };
        self.add(offset, kind, addend, target);
        true
    }

    fn place_routines(&mut self) {
        let references = self.short.iter().chain(&self.long);
        let mut wanted: Vec<Target> = references.map(|reference| reference.target).collect();
        let routines = self.routines.clone();
        while let Some(target) = wanted.pop() {
            let (Target::Routine(routine), None) = (target, self.starts.get(&target)) else {
                continue;
            };
            let body = routines.get(routine).expect("`resolve_routine` has compiled it");
            let start = self.place_in_stretch(&body.bytes, body.alignment);
            self.starts.insert(target, start);
            for reloc in &body.relocs {
                let RelocTarget::Routine(callee) = reloc.target else {
                    unreachable!("a routine refers only to routines")
                };
                self.add(start + reloc.offset, reloc.kind, reloc.addend, Target::Routine(callee));
                wanted.push(Target::Routine(callee));
            }
        }
    }
}

impl TextSectionBuilder for TextSection {
    fn append(&mut self, labeled: bool, data: &[u8], align: u32, _: &mut ControlPlane) -> u64 {
        let start = self.place_in_stretch(data, align);
        if labeled {
            self.starts.insert(Target::Function(self.functions), start);
            self.functions += 1;
        }
        start.into()
    }

    fn resolve_reloc(&mut self, offset: u64, reloc: Reloc, addend: Addend, target: usize) -> bool {
        self.resolve(offset, reloc, addend, Target::Function(target))
    }

    fn resolve_routine(
        &mut self,
        offset: u64,
        reloc: Reloc,
        addend: Addend,
        name: &ExternalName,
    ) -> bool {
        let routine = Routine::ALL.iter().find(|r| ExternalName::testcase(r.symbol()) == *name);
        routine.is_some_and(|&routine| {
            self.routines.get(routine).is_ok()
                && self.resolve(offset, reloc, addend, Target::Routine(routine))
        })
    }

    fn force_veneers(&mut self) {
        self.force_veneers = true;
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        self.bytes[offset as usize..][..data.len()].copy_from_slice(data);
    }

    fn finish(&mut self, _: &mut ControlPlane) -> Vec<u8> {
        self.place_routines();
        self.end_stretch();
        for reference in take(&mut self.long) {
            let start = self.starts.get(&reference.target).expect("every callee was appended");
            assert!(
                reference.patch(&mut self.bytes, *start),
                "the word has the relocation's field"
            );
        }
        take(&mut self.bytes)
    }
}
