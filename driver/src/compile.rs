//! `clif-util compile`.

use crate::console::Stdout;
use crate::stack_usage;
use anyhow::{Context as _, Result, ensure};
use clap::Args;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::OptLevel;
use hexagon_isa::object::{self, LineTable};
use hexagon_isa::{Backend, CompiledFunction, Observer, Program, Scratch, shared};
use hexagon_reader::{ClifFile, Definitions, FunctionText, Recorder, Settings, Source, Timings};
use hexagon_reader::{check_pass_name, for_each_in_order, replace_file};
use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Options {
    /// hexagon, or hexagon-unknown- and linux-musl, none-elf or qurt, which settings may follow;
    /// "" takes the target and the settings from the first file's header
    #[arg(long, default_value = "hexagon")]
    target: String,
    /// Change a setting; `--help` lists them
    #[arg(long = "set", value_name = "NAME[=VALUE]")]
    settings: Vec<String>,
    /// Write an ELF object with every function; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// With -o, write a shared library for a phone's DSP; this sets is_pic
    #[arg(long, requires = "output")]
    shared: bool,
    /// With --shared, a function for the library to export [default: all]
    #[arg(long = "export", value_name = "NAME", value_delimiter = ',', requires = "shared")]
    exports: Vec<String>,
    /// With --shared, a library that the imports come from; "" is none [default: libc.so,libgcc.so]
    #[arg(long, value_name = "LIBRARY", value_delimiter = ',', requires = "shared")]
    needed: Vec<String>,
    /// With --shared, the library's own name [default: that of the output file]
    #[arg(long, value_name = "NAME", requires = "shared")]
    soname: Option<String>,
    /// Print each function's frame, and its greatest depth of stack through the calls that are known
    #[arg(long)]
    stack_usage: bool,
    /// Print each function's CLIF after optimisation
    #[arg(short)]
    print: bool,
    /// Print each function's packets
    #[arg(short = 'D', long)]
    disasm: bool,
    /// With -D, print the offset and the words of each instruction too
    #[arg(long, requires = "disasm")]
    show_words: bool,
    /// Print the time that each pass took, summed over the threads
    #[arg(short = 'T')]
    time_passes: bool,
    /// Print the IR after a pass, or after `all`; `--help` lists the passes
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Say what became of each loop and why, and count the accesses that may be misaligned
    #[arg(long)]
    remarks: bool,
    /// Add DWARF line tables that point at the CLIF files
    #[arg(short = 'g')]
    debug_lines: bool,
    /// With -g and opt_level=none, make every value a variable that a debugger can show
    #[arg(long, requires = "debug_lines")]
    debug_values: bool,
    /// Give each function a section, so that a linker can drop it
    #[arg(long)]
    function_sections: bool,
    /// How many functions to compile at once [default: one a core]
    #[arg(short = 'j', long)]
    threads: Option<NonZeroUsize>,
    /// CLIF files; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

pub fn run(options: &Options, out: &mut Stdout) -> Result<()> {
    options.check()?;
    let mut timings = Timings::default();
    let read = || options.files.iter().map(|path| Source::read(path)).collect::<Result<Vec<_>>>();
    let sources = timings.time("read", read)?;
    let scan = || sources.iter().map(ClifFile::scan).collect::<Result<Vec<_>>>();
    let files = timings.time("scan", scan)?;
    let mut settings = match options.target.trim() {
        "" => files[0].settings()?,
        target => Settings::for_target(target)?,
    };
    settings.set_all(&options.settings)?;
    if options.shared {
        settings.set("is_pic")?;
    }
    let backend = settings.backend()?;
    ensure!(
        !options.debug_values || backend.flags().opt_level() == OptLevel::None,
        "`--debug-values` needs `--set opt_level=none`"
    );

    let mut choices = object::Options::default();
    choices.function_sections = options.function_sections;
    if options.debug_lines {
        let directory = std::env::current_dir()?;
        choices.lines = Some(LineTable::new(directory.to_string_lossy(), sources[0].name()));
    }
    // With `-g`, a source location counts lines from the start of the first file.
    let mut jobs = Vec::new();
    let mut lines_before = 0;
    for (source, file) in sources.iter().zip(&files) {
        jobs.extend(file.functions().iter().map(|&text| Job { text, lines_before }));
        if options.debug_lines {
            lines_before = u32::saturating_add(lines_before, source.text().lines().count() as u32);
        }
    }

    let defined: HashSet<&str> = jobs.iter().filter_map(|job| job.text.name()).collect();
    let backend = backend.defining(defined.iter().copied());
    let mut definitions = Definitions::default();
    let mut program = Program::new(&backend);
    let work = |worker: &mut Worker, job: &_| worker.compile(job, &backend, options, &defined);
    for_each_in_order(&jobs, options.threads, work, |Job { text, lines_before }, done| {
        out.write_all(done.printed.as_bytes())?;
        timings.merge(done.timings);
        let (function, compiled) = done.result?;
        definitions.add(function.name.to_string(), *text)?;
        if let Some(lines) = &mut choices.lines {
            for location in compiled.source_ranges.iter().map(|range| range.location) {
                lines.insert(location, text.source.name(), location.bits() - lines_before, 0);
            }
            for label in compiled.variables.iter().map(|variable| variable.label) {
                lines.name_variable(&function.name, label, &format!("v{}", label.as_u32()));
            }
        }
        if options.output.is_some() || options.stack_usage {
            let added = timings.time("write", || program.add_function(&function, compiled));
            added.map_err(|error| text.error(error))?;
        }
        Ok(())
    })?;

    if options.stack_usage {
        stack_usage::print(&program, out)?;
    }
    if let Some(path) = &options.output {
        // An error in printing must not come after the object has been replaced.
        out.flush()?;
        timings.time("write", || options.write(&program, path, choices, out))?;
    }
    if options.time_passes {
        write!(out, "{timings}")?;
    }
    Ok(())
}

impl Options {
    fn watches_passes(&self) -> bool {
        self.time_passes || self.remarks || !self.print_after.is_empty()
    }

    fn check(&self) -> Result<()> {
        let mut passes = self.print_after.iter().filter(|name| *name != Recorder::ALL_PASSES);
        passes.try_for_each(|name| check_pass_name(name))?;
        let Some(output) = &self.output else { return Ok(()) };
        if output == "-" {
            let prints = self.print || self.disasm || self.stack_usage || self.watches_passes();
            ensure!(!prints, "with `-o -`, nothing else can go to standard output");
        } else if let Some(output) = output.canonicalize().ok().filter(|path| path.is_file()) {
            let is_output = |file: &PathBuf| file.canonicalize().is_ok_and(|file| file == output);
            ensure!(!self.files.iter().any(is_output), "the output file is also an input");
        }
        Ok(())
    }

    fn write(
        &self,
        program: &Program,
        path: &Path,
        choices: object::Options,
        out: &mut Stdout,
    ) -> Result<()> {
        let bytes = match self.shared {
            true => shared::write(program, &self.library(path, choices.lines)?)?,
            false => object::write(program, &choices)?,
        };
        if path == "-" { Ok(out.write_all(&bytes)?) } else { replace_file(path, &bytes) }
    }

    fn library(&self, path: &Path, lines: Option<LineTable>) -> Result<shared::Options> {
        let own = path
            .file_name()
            .filter(|_| path != "-")
            .map(|name| name.to_string_lossy().into_owned());
        let name = self
            .soname
            .clone()
            .or(own)
            .context("the output has no name, so `--shared` needs `--soname`")?;
        let mut library = shared::Options::new(name);
        library.lines = lines;
        let exports = self.exports.iter().map(|name| name.strip_prefix('%').unwrap_or(name).into());
        library.exports = (!self.exports.is_empty()).then(|| exports.collect());
        if !self.needed.is_empty() {
            library.needed = self.needed.iter().filter(|name| !name.is_empty()).cloned().collect();
        }
        Ok(library)
    }
}

struct Job<'a> {
    text: FunctionText<'a>,
    lines_before: u32,
}

/// What a thread keeps from one function to the next.
struct Worker {
    context: Context,
    scratch: Scratch,
}

impl Default for Worker {
    fn default() -> Self {
        Self { context: Context::new(), scratch: Scratch::default() }
    }
}

struct Done {
    /// Even a function that fails has dumps to show.
    printed: String,
    timings: Timings,
    /// The function has only its names left.
    result: Result<(Function, CompiledFunction)>,
}

impl Worker {
    fn compile(
        &mut self,
        job: &Job,
        backend: &Backend,
        options: &Options,
        defined: &HashSet<&str>,
    ) -> Done {
        let Self { context, scratch } = self;
        let mut recorder = Recorder::new(&options.print_after, options.remarks);
        let compiled =
            recorder.timings.time("parse", || job.text.parse()).and_then(|mut parsed| {
                parsed.adopt_libcalls(|name| defined.contains(name));
                if options.debug_lines {
                    parsed.locate_instructions(job.lines_before);
                }
                if options.debug_values {
                    parsed.label_values();
                }
                recorder.time("compile", |recorder| {
                    let observer: &mut dyn Observer =
                        if options.watches_passes() { recorder } else { &mut () };
                    parsed.with_context(context, |context| {
                        backend.compile_with(context, scratch, observer)
                    })
                })
            });

        let function = &context.func;
        let mut printed = String::new();
        for (pass, ir) in &recorder.dumps {
            let _ = writeln!(printed, "; {} after {pass}\n{}\n", function.name, ir.trim_end());
        }
        for remark in recorder.remarks.lines() {
            let _ = writeln!(printed, "// {}: {remark}", function.name);
        }
        let result = compiled.map(|compiled| {
            if options.print {
                let _ = writeln!(printed, "{function}");
            }
            if options.disasm {
                let listing = compiled.listing(&function.name).with_params(&function.params);
                let _ = writeln!(printed, "{}", listing.with_words(options.show_words));
            }
            let mut names = Function::new();
            (names.name, names.params) = (function.name.clone(), function.params.clone());
            (names, compiled)
        });
        Done { printed, timings: recorder.timings, result }
    }
}
