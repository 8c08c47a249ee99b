//! Compiling CLIF, and a scratch folder in which to run the outside tools.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, UserFuncName};
use hexagon_isa::link::{Image, Layout, Protection};
use hexagon_isa::object::Options;
use hexagon_isa::{CompiledFunction, Program, Reloc};
use object::{Object, ObjectSymbol};
use std::fmt::Write;
use std::process::Command;
use std::{fs, str};
use tempfile::TempDir;

pub const PAGE: u32 = Layout::LINUX_PAGE_SIZE;

/// An empty program, whose backend has the checkers and `settings`.
pub fn program(settings: &[&str]) -> Program {
    Program::new(&hexagon_filetests::backend(settings).unwrap())
}

pub fn compile(clif: &str, settings: &[&str]) -> Program {
    let mut program = program(settings);
    for func in cranelift_reader::parse_functions(clif).unwrap() {
        add(&mut program, func);
    }
    program
}

pub fn add(program: &mut Program, func: Function) -> CompiledFunction {
    let mut context = Context::for_function(func);
    let compiled = program.backend().compile(&mut context);
    let compiled = compiled.unwrap_or_else(|error| panic!("{error}\n{}", context.func));
    program.add_function(&context.func, compiled.clone()).unwrap();
    compiled
}

/// A function made of the given instruction words.
pub fn handmade(name: &str, words: &[u32], relocs: Vec<Reloc>) -> (Function, CompiledFunction) {
    let mut func = Function::new();
    func.name = UserFuncName::testcase(name);
    let mut compiled = CompiledFunction::default();
    compiled.code = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    compiled.relocs = relocs;
    (func, compiled)
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("support.h", include_str!("programs/support.h"));
        folder
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn write_object(&self, name: &str, program: &Program) {
        self.write(name, hexagon_isa::object::write(program, &Options::default()).unwrap());
    }

    /// Runs a command, split at spaces, which must succeed and warn of nothing. Gives its output.
    pub fn bytes_from(&self, command: &str) -> Vec<u8> {
        let mut words = command.split_whitespace();
        self.output_of(Command::new(words.next().unwrap()).args(words))
    }

    fn output_of(&self, command: &mut Command) -> Vec<u8> {
        let output = command.current_dir(&self.0).output();
        let command = format!("{command:?}");
        let output = output.unwrap_or_else(|e| panic!("{command}: {e}; run scripts/install-tools"));
        let [said, errors] = [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
        let said: String = said.chars().filter(|c| !c.is_control()).take(2000).collect();
        let status = output.status;
        assert!(status.success() && errors.is_empty(), "{command}: {status}\n{said}\n{errors}");
        output.stdout
    }

    pub fn tool(&self, command: &str) -> String {
        String::from_utf8(self.bytes_from(command)).unwrap()
    }

    /// Compiles the C or assembly `source` as the file `name`, to `name.o`.
    pub fn clang(&self, name: &str, source: &str, flags: &str) {
        self.write(name, source);
        let target = "--target=hexagon-unknown-linux-musl -mv67 -G0 -fno-pic -Qunused-arguments";
        self.tool(&format!("clang-22 {target} -ffreestanding -O1 {flags} -c {name} -o {name}.o"));
    }

    /// Runs `a.out`, which fails at any misaligned access.
    pub fn run(&self) -> Vec<u8> {
        let qemu = hexagon_emulator::strict_command().unwrap();
        let mut limited = Command::new("prlimit");
        limited.arg("--cpu=30").arg(qemu.get_program()).args(qemu.get_args());
        self.output_of(limited.arg("./a.out"))
    }

    /// Links `main.c.o` with `arguments`, and runs it. The program must reach its end.
    pub fn link_and_pass(&self, arguments: &str) {
        self.tool(&format!("ld.lld-22 main.c.o {arguments}"));
        assert_eq!(String::from_utf8_lossy(&self.run()), "passed\n");
    }

    /// Makes `image.s.o`, and returns what `ld.lld` needs to put the image at its address and to
    /// define `symbols` in it.
    pub fn embed(&self, image: &Image, symbols: &[&str]) -> String {
        let (mut assembly, mut arguments) = (String::new(), String::from("image.s.o"));
        for (index, segment) in image.segments().iter().enumerate() {
            let flags = match segment.protection {
                Protection::Read => "a",
                Protection::Write => "aw",
                Protection::Execute => "ax",
            };
            let (name, zeros) =
                (format!("segment{index}"), segment.size - segment.bytes.len() as u32);
            self.write(name.as_str(), &segment.bytes);
            writeln!(assembly, ".section .{name},\"{flags}\"\n.incbin \"{name}\"\n.zero {zeros}")
                .unwrap();
            write!(arguments, " --section-start=.{name}={:#x}", segment.address).unwrap();
        }
        for &symbol in symbols {
            write!(arguments, " --defsym={symbol}={}", image.address_of(symbol).unwrap()).unwrap();
        }
        self.clang("image.s", &assembly, "");
        arguments
    }

    pub fn address_of(&self, file: &str, symbol: &str) -> u32 {
        let bytes = self.read(file);
        let file = object::File::parse(&bytes[..]).unwrap();
        file.symbol_by_name(symbol).unwrap_or_else(|| panic!("no {symbol}")).address() as u32
    }

    /// The type, binding, visibility and section of a symbol, as `llvm-readelf` spells them.
    pub fn describe(&self, file: &str, symbol: &str) -> String {
        let table = self.tool(&format!("llvm-readelf-22 --symbols {file}"));
        let row = table.lines().find(|row| row.ends_with(&format!(" {symbol}")));
        let cells: Vec<_> =
            row.unwrap_or_else(|| panic!("no {symbol}")).split_whitespace().collect();
        let bytes = self.read(file);
        let file = object::File::parse(&bytes[..]).unwrap();
        let section = cells[6].parse().map_or("UND".into(), |index| {
            let section = file.section_by_index(object::SectionIndex(index)).unwrap();
            object::ObjectSection::name(&section).unwrap().to_owned()
        });
        format!("{} {section}", cells[3..6].join(" "))
    }

    /// The types of a file's relocations without their `R_HEX_`, sorted and without repeats.
    pub fn relocation_types(&self, file: &str) -> Vec<String> {
        let table = self.tool(&format!("llvm-readelf-22 --relocs {file}"));
        let types = table.split_whitespace().filter_map(|word| word.strip_prefix("R_HEX_"));
        types.map(String::from).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}
