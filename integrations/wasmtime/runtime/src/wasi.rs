//! As much of WASI preview 1 as a command needs: arguments, standard streams, clocks, random
//! bytes and exit. There are no files and no environment variables.
//!
//! The wasmtime-wasi crate is built on Tokio and on fibers, and neither runs on Hexagon.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::time::{Instant, SystemTime};
use std::{fmt, thread};
use wasmtime::{Caller, Linker, Module, Result, Val, bail};

const MODULE: &str = "wasi_snapshot_preview1";

/// The state of one program.
pub struct Wasi {
    /// The arguments, each with its closing NUL.
    argv: Vec<String>,
    started: Instant,
}

impl Wasi {
    pub fn new(argv: &[&str]) -> Self {
        Self { argv: argv.iter().map(|arg| format!("{arg}\0")).collect(), started: Instant::now() }
    }
}

/// The error with which `proc_exit` unwinds the program.
#[derive(Debug)]
pub struct Exit(pub u8);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "exit with status {}", self.0)
    }
}

impl std::error::Error for Exit {}

enum Errno {
    BadFile = 8,
    Fault = 21,
    Invalid = 28,
    Io = 29,
    NotImplemented = 52,
    BrokenPipe = 64,
    NotSeekable = 70,
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::BrokenPipe } else { Self::Io }
    }
}

/// A program as a system call sees it.
struct Guest<'a> {
    memory: &'a mut [u8],
    wasi: &'a Wasi,
}

/// Defines each call as the method of [`Guest`] that has its name.
macro_rules! define {
    ($linker:ident: $($name:ident($($arg:ident: $ty:ty),*),)*) => {$(
        $linker.func_wrap(MODULE, stringify!($name), |mut caller: Caller<Wasi>, $($arg: $ty),*| {
            let Some(memory) = caller.get_export("memory").and_then(|e| e.into_memory()) else {
                bail!("a WASI program must export its `memory`");
            };
            let (memory, wasi) = memory.data_and_store_mut(&mut caller);
            Ok(Guest { memory, wasi }.$name($($arg),*).map_or_else(|errno| errno as i32, |()| 0))
        })?;
    )*};
}

/// A linker with every WASI function that `module` imports. Those left out here fail with `ENOSYS`.
pub fn linker(module: &Module) -> Result<Linker<Wasi>> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| import.module() == MODULE) {
        if let Some(ty) = import.ty().func() {
            linker.func_new(MODULE, import.name(), ty.clone(), |_, _, results| {
                results.fill(Val::I32(Errno::NotImplemented as i32));
                Ok(())
            })?;
        }
    }
    define! { linker:
        args_sizes_get(count: u32, size: u32),
        args_get(pointers: u32, strings: u32),
        environ_sizes_get(count: u32, size: u32),
        clock_res_get(clock: u32, out: u32),
        clock_time_get(clock: u32, precision: u64, out: u32),
        fd_fdstat_get(fd: u32, out: u32),
        fd_read(fd: u32, vectors: u32, count: u32, out: u32),
        fd_write(fd: u32, vectors: u32, count: u32, out: u32),
        fd_seek(fd: u32, offset: i64, whence: u32, out: u32),
        fd_close(fd: u32),
        random_get(buffer: u32, size: u32),
    }
    linker.func_wrap(MODULE, "environ_get", |_: u32, _: u32| 0)?;
    // This is how a program learns that it has been given no directories.
    linker.func_wrap(MODULE, "fd_prestat_get", |_: u32, _: u32| Errno::BadFile as i32)?;
    linker.func_wrap(MODULE, "sched_yield", || {
        thread::yield_now();
        0
    })?;
    linker.func_wrap(MODULE, "proc_exit", |status: u32| -> Result<()> {
        Err(Exit(status as u8).into())
    })?;
    Ok(linker)
}

impl Guest<'_> {
    fn bytes(&mut self, address: u32, size: usize) -> Result<&mut [u8], Errno> {
        let rest = self.memory.get_mut(address as usize..);
        rest.and_then(|rest| rest.get_mut(..size)).ok_or(Errno::Fault)
    }

    fn put(&mut self, address: u32, bytes: &[u8]) -> Result<(), Errno> {
        self.bytes(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn put_size(&mut self, address: u32, size: usize) -> Result<(), Errno> {
        self.put(address, &(size as u32).to_le_bytes())
    }

    /// Reads an array of `iovec`s, as addresses and sizes.
    fn vectors(&mut self, address: u32, count: u32) -> Result<Vec<(u32, usize)>, Errno> {
        let size = count.checked_mul(8).ok_or(Errno::Fault)?;
        let vectors = self.bytes(address, size as usize)?.as_chunks::<8>().0.iter();
        let words = vectors.map(|vector| u64::from_le_bytes(*vector));
        Ok(words.map(|pair| (pair as u32, (pair >> 32) as usize)).collect())
    }

    fn args_sizes_get(&mut self, count: u32, size: u32) -> Result<(), Errno> {
        self.put_size(count, self.wasi.argv.len())?;
        self.put_size(size, self.wasi.argv.iter().map(String::len).sum())
    }

    fn args_get(&mut self, mut pointers: u32, mut strings: u32) -> Result<(), Errno> {
        for arg in &self.wasi.argv {
            self.put(pointers, &strings.to_le_bytes())?;
            self.put(strings, arg.as_bytes())?;
            pointers += 4;
            strings += arg.len() as u32;
        }
        Ok(())
    }

    fn environ_sizes_get(&mut self, count: u32, size: u32) -> Result<(), Errno> {
        self.put_size(count, 0)?;
        self.put_size(size, 0)
    }

    fn nanoseconds(&self, clock: u32) -> Result<u64, Errno> {
        let elapsed = match clock {
            0 => SystemTime::UNIX_EPOCH.elapsed().map_err(|_| Errno::Io)?,
            // The monotonic clock stands in for the process's and the thread's.
            1..=3 => self.wasi.started.elapsed(),
            _ => return Err(Errno::Invalid),
        };
        Ok(elapsed.as_nanos() as u64)
    }

    fn clock_res_get(&mut self, clock: u32, out: u32) -> Result<(), Errno> {
        self.nanoseconds(clock)?;
        self.put(out, &1u64.to_le_bytes())
    }

    fn clock_time_get(&mut self, clock: u32, _precision: u64, out: u32) -> Result<(), Errno> {
        self.put(out, &self.nanoseconds(clock)?.to_le_bytes())
    }

    fn fd_fdstat_get(&mut self, fd: u32, out: u32) -> Result<(), Errno> {
        const CHARACTER_DEVICE: u8 = 2;
        const MAY_READ: u8 = 1 << 1;
        const MAY_WRITE: u8 = 1 << 6;
        let (is_terminal, rights) = match fd {
            0 => (io::stdin().is_terminal(), MAY_READ),
            1 => (io::stdout().is_terminal(), MAY_WRITE),
            2 => (io::stderr().is_terminal(), MAY_WRITE),
            _ => return Err(Errno::BadFile),
        };
        let mut status = [0; 24];
        status[0] = if is_terminal { CHARACTER_DEVICE } else { 0 };
        status[8] = rights;
        self.put(out, &status)
    }

    fn fd_read(&mut self, fd: u32, vectors: u32, count: u32, out: u32) -> Result<(), Errno> {
        if fd != 0 {
            return Err(Errno::BadFile);
        }
        // A second read could block when the first has found all that there is.
        let read = match self.vectors(vectors, count)?.into_iter().find(|&(_, size)| size > 0) {
            Some((address, size)) => io::stdin().read(self.bytes(address, size)?)?,
            None => 0,
        };
        self.put_size(out, read)
    }

    fn fd_write(&mut self, fd: u32, vectors: u32, count: u32, out: u32) -> Result<(), Errno> {
        let stream: &mut dyn Write = match fd {
            1 => &mut io::stdout(),
            2 => &mut io::stderr(),
            _ => return Err(Errno::BadFile),
        };
        let mut written: usize = 0;
        for (address, size) in self.vectors(vectors, count)? {
            written = written.checked_add(size).ok_or(Errno::Invalid)?;
            stream.write_all(self.bytes(address, size)?)?;
        }
        stream.flush()?;
        self.put_size(out, written)
    }

    fn fd_seek(&mut self, fd: u32, _offset: i64, _whence: u32, _out: u32) -> Result<(), Errno> {
        Err(if fd <= 2 { Errno::NotSeekable } else { Errno::BadFile })
    }

    /// The standard streams stay open, since the runtime reports its errors through one.
    fn fd_close(&mut self, fd: u32) -> Result<(), Errno> {
        if fd <= 2 { Ok(()) } else { Err(Errno::BadFile) }
    }

    fn random_get(&mut self, buffer: u32, size: u32) -> Result<(), Errno> {
        Ok(File::open("/dev/urandom")?.read_exact(self.bytes(buffer, size as usize)?)?)
    }
}
