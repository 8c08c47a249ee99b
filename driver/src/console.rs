//! Standard output, and a progress line.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

/// Buffered standard output that outlives its reader: after `| head` has had enough, the object
/// file is still written and the exit status still tells the truth.
pub struct Stdout(Option<BufWriter<io::Stdout>>);

impl Stdout {
    pub fn new() -> Self {
        Self(Some(BufWriter::new(io::stdout())))
    }

    fn attempt(&mut self, action: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let Some(Err(error)) = self.0.as_mut().map(|writer| action(writer)) else { return Ok(()) };
        self.0 = None;
        match error.kind() {
            ErrorKind::BrokenPipe => Ok(()),
            kind => Err(io::Error::new(kind, format!("cannot write standard output: {error}"))),
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|writer| writer.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|writer| writer.flush())
    }
}

/// Replaces the progress line with `text`, if standard error is a terminal.
pub fn show_progress(text: &str) {
    let mut stderr = io::stderr();
    if stderr.is_terminal() {
        let _ = write!(stderr, "\r\x1b[K{text}");
    }
}
