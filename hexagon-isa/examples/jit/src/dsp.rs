//! What the program does on Hexagon.
#![expect(unsafe_code, reason = "it calls the code that it makes")]

use crate::linux::{self, Pages, print};
use crate::{ARGUMENTS, FUNCTIONS, compile, generate, report};
use alloc::format;
use core::mem::transmute;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, InstBuilder, Signature};
use cranelift_codegen::isa::CallConv;
use hexagon_isa::jit::Code;

pub fn main() -> ! {
    for seed in 0..FUNCTIONS {
        print(&report(seed, |_, program| {
            let code = Code::load(program, Pages, |_| None).expect("it loads");
            let address = code.image().address_of("generated").expect("it is defined");
            // SAFETY: this is its signature, and `code` outlives the calls.
            let call = unsafe { transmute::<u32, extern "C" fn(i32, i64) -> i64>(address) };
            ARGUMENTS.map(|(a, b)| call(a, b))
        }));
    }
    print(&format!("bytes still mapped: {}\n", Pages::mapped()));
    call_back_and_trap()
}

extern "C" fn announce(quotient: i32) -> i32 {
    print(&format!("called back with {quotient}\n"));
    quotient + 1
}

fn call_back_and_trap() -> ! {
    // fn divide(a: i32, b: i32) -> i32 { announce(a / b) }
    let func = generate::build("divide", [I32, I32], I32, |builder, [a, b]| {
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params.push(AbiParam::new(I32));
        signature.returns.push(AbiParam::new(I32));
        let signature = builder.import_signature(signature);
        let name = ExternalName::testcase("announce");
        let callee = ExtFuncData { name, signature, colocated: false, patchable: false };
        let callee = builder.import_function(callee);
        let quotient = builder.ins().sdiv(a, b);
        let call = builder.ins().call(callee, &[quotient]);
        builder.inst_results(call)[0]
    });
    let program = compile(func, "speed", false).expect("it compiles");
    let callback = announce as *const () as u32;
    let code = Code::load(&program, Pages, |s| (s.name() == Some("announce")).then_some(callback));
    let code = code.expect("it loads");
    let address = code.image().address_of("divide").expect("it is defined");
    // SAFETY: this is its signature, and `code` is never dropped.
    let divide = unsafe { transmute::<u32, extern "C" fn(i32, i32) -> i32>(address) };

    linux::exit_on_trap(code.image().clone());
    print(&format!("divide(84, 2) returned {}\n", divide(84, 2)));
    panic!("divide(1, 0) returned {}", divide(1, 0));
}
