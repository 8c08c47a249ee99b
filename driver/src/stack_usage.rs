//! The table of `clif-util compile --stack-usage`.

use hexagon_isa::{Program, StackUsage};
use std::io::{self, Write};

pub fn print(program: &Program, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{:>10} {:>10}  function", "frame", "depth")?;
    for StackUsage { symbol, frame, depth, calls_imports, calls_pointers, is_recursive, .. } in
        program.stack_usage()
    {
        let unknowns = [
            (is_recursive, "recursion"),
            (calls_pointers, "calls through pointers"),
            (calls_imports, "calls of imports"),
        ];
        let unknowns: Vec<&str> =
            unknowns.into_iter().filter_map(|(holds, what)| holds.then_some(what)).collect();
        match &unknowns[..] {
            [] => writeln!(out, "{frame:10} {depth:10}  {symbol}"),
            _ => writeln!(
                out,
                "{frame:10} {depth:10}  {symbol}, and more for {}",
                unknowns.join(" and ")
            ),
        }?;
    }
    Ok(())
}
