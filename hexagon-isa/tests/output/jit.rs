//! What the JIT asks of the embedder's memory. `scripts/test-jit` runs it on Hexagon.

use crate::tools::{handmade, program};
use hexagon_isa::jit::{Code, Memory};
use hexagon_isa::link::Protection;
use hexagon_isa::{Data, Program};
use std::ops::Range;

#[derive(Debug, Default)]
struct Recorder {
    bytes: Vec<u8>,
    requests: Vec<String>,
    refuses: &'static str,
}

impl Recorder {
    fn grants(&mut self, request: String) -> bool {
        let granted = self.refuses.is_empty() || !request.starts_with(self.refuses);
        self.requests.push(request);
        granted
    }
}

impl Memory for &mut Recorder {
    fn page_size(&self) -> u32 {
        16
    }

    fn allocate(&mut self, size: u32) -> Option<(u32, &mut [u8])> {
        self.bytes = vec![0xee; size as usize];
        self.grants(format!("allocate {size}")).then_some((80, &mut self.bytes))
    }

    fn protect(&mut self, addresses: Range<u32>, protection: Protection) -> bool {
        self.grants(format!("{protection:?} {addresses:?}"))
    }

    fn free(&mut self, addresses: Range<u32>) {
        self.grants(format!("free {addresses:?}"));
    }
}

fn sample() -> Program {
    let mut program = program(&[]);
    let (func, compiled) = handmade("f", &[0x529f_c000], vec![]);
    program.add_function(&func, compiled).unwrap();
    let mut table = Data::zeroed(8);
    table.write_address(0, "f", 0);
    table.write_address(4, "import", 0);
    program.add_data("table", table).unwrap();
    let mut zeros = Data::zeroed(16);
    zeros.writable = true;
    program.add_data("zeros", zeros).unwrap();
    program
}

#[test]
fn pages_are_filled_then_protected_then_freed() {
    let mut memory = Recorder::default();
    let code = Code::load(&sample(), &mut memory, |_| Some(9)).unwrap();
    assert_eq!(code.image().address_of("zeros"), Some(112));
    drop(code);
    let expected =
        ["allocate 48", "Execute 80..96", "Read 96..112", "Write 112..128", "free 80..128"];
    assert_eq!(memory.requests, expected);
    assert_eq!(memory.bytes[..4], [0x00, 0xc0, 0x9f, 0x52]);
    assert_eq!(memory.bytes[16..24], [80, 0, 0, 0, 9, 0, 0, 0]);
    assert_eq!(memory.bytes[32..], [0; 16]);
}

#[test]
fn a_failure_frees_whatever_was_allocated() {
    for (refuses, import, last) in [
        ("allocate", Some(9), "allocate 48"),
        ("Read", Some(9), "free 80..128"),
        ("", None, "free 80..128"),
    ] {
        let mut memory = Recorder { refuses, ..Recorder::default() };
        assert!(Code::load(&sample(), &mut memory, |_| import).is_err());
        assert_eq!(memory.requests.last().unwrap(), last);
    }
}

#[test]
fn data_may_be_aligned_to_more_than_a_page() {
    let (mut program, mut data) = (program(&[]), Data::new([7]));
    data.alignment = 64;
    program.add_data("x", data).unwrap();
    let mut memory = Recorder::default();
    let address = Code::load(&program, &mut memory, |_| None).unwrap().image().address_of("x");
    assert_eq!((address, memory.bytes[128 - 80]), (Some(128), 7));
}

#[test]
fn an_empty_program_takes_no_memory_and_thread_local_data_is_refused() {
    let (mut program, mut memory) = (program(&[]), Recorder::default());
    Code::load(&program, &mut memory, |_| None).unwrap();
    let mut data = Data::zeroed(4);
    data.thread_local = true;
    program.add_data("x", data).unwrap();
    let error = Code::load(&program, &mut memory, |_| None).unwrap_err();
    assert!(error.to_string().contains("cannot define thread-local data"));
    assert!(memory.requests.is_empty());
}
