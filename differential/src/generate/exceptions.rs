//! Callees that throw, through `%throw(tag, payload)`, and calls that catch.

use super::Generator;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag};
use cranelift_codegen::ir::{FuncRef, Function, InstBuilder, Value};
use std::sync::LazyLock;

const TAGS: u32 = 3;

/// `%throw`, where `caller` works out the frame pointer v3 and the return address v4 of its caller.
fn throw(caller: &str) -> Function {
    let text = format!(
        "function %throw(i32, i32) tail {{
             fn0 = %__cranelift_throw(i32, i32, i32, i32, i32, i32) system_v
         block0(v0: i32, v1: i32):
             {caller}
             call fn0(v0, v3, v4, v0, v1, v0)
             trap user1
         }}"
    );
    cranelift_reader::parse_functions(&text).expect("valid CLIF").remove(0)
}

pub fn emulated_throw() -> Function {
    throw("v2 = get_frame_pointer.i32\nv3 = load.i32 notrap v2\nv4 = get_return_address.i32")
}

/// The interpreter has no frame pointers, and needs none.
pub fn interpreted_throw() -> Function {
    static THROW: LazyLock<Function> =
        LazyLock::new(|| throw("v3 = iconst.i32 0\nv4 = iconst.i32 0"));
    THROW.clone()
}

impl Generator<'_, '_> {
    /// Nothing would catch what the entry function threw.
    pub fn may_throw(&self) -> bool {
        self.style.exceptions && !self.is_entry
    }

    pub fn throw(&mut self) {
        let (test, [throws, rest]) = (self.condition(1), [(); 2].map(|()| self.b.create_block()));
        self.branch_on(test, throws, rest);
        self.b.switch_to_block(throws);
        self.call_throw();
        self.b.ins().jump(rest, &[]);
        self.b.switch_to_block(rest);
    }

    pub fn call_throw(&mut self) {
        let (callee, tag) = (self.import(&interpreted_throw()), self.c.u32(..TAGS));
        let args = [self.constant_of(I32, tag.into()), self.value(I32, 1)];
        self.b.ins().call(callee, &args);
    }

    /// Calls `callee`, through `address` if given. The entry function catches everything.
    pub fn try_call(&mut self, callee: FuncRef, address: Option<Value>, args: &[Value]) {
        let signature = self.b.func.dfg.ext_funcs[callee].signature;
        let [returned, caught, join] = [(); 3].map(|()| self.b.create_block());
        let returns = self.b.func.dfg.signatures[signature].returns.clone();
        returns
            .iter()
            .for_each(|result| _ = self.b.append_block_param(returned, result.value_type));
        let payloads = [(); 2].map(|()| self.b.append_block_param(caught, I32));

        let dfg = &mut self.b.func.dfg;
        let results: Vec<_> = (0..returns.len() as u32).map(BlockArg::TryCallRet).collect();
        let normal = dfg.block_call(returned, &results);
        let tag = ExceptionTag::from_u32(self.c.u32(..TAGS));
        let handler = dfg.block_call(caught, &[0, 1].map(BlockArg::TryCallExn));
        let mut items = vec![ExceptionTableItem::Tag(tag, handler)];
        if self.is_entry || self.c.bool() {
            let payload = [BlockArg::TryCallExn(1), BlockArg::Value(self.trips)];
            items.push(ExceptionTableItem::Default(match self.c.bool() {
                true => dfg.block_call(join, &[]),
                false => dfg.block_call(caught, &payload),
            }));
        }
        let table = dfg.exception_tables.push(ExceptionTableData::new(signature, normal, items));
        match address {
            Some(address) => self.b.ins().try_call_indirect(address, args, table),
            None => self.b.ins().try_call(callee, args, table),
        };

        let results = self.b.block_params(returned).to_vec();
        for (block, values) in [(returned, &results[..]), (caught, &payloads[..])] {
            self.arm(block, 0..=1, 0);
            values.iter().for_each(|&value| _ = self.part(|this| this.keep(value)));
            self.b.ins().jump(join, &[]);
        }
        self.b.switch_to_block(join);
    }
}
