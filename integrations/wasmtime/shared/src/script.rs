//! A `.wast` script once the host has parsed it and compiled its modules.

use serde_derive::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use wasmtime::Result;

/// The commands of one file, to be run in order in one store.
#[derive(Default, Deserialize, Serialize)]
pub struct Script {
    /// The file's name, for messages.
    pub name: String,
    /// Each command, after its line number.
    pub commands: Vec<(u32, Command)>,
}

impl Script {
    /// Writes the script into the folder that holds its modules.
    pub fn save(&self, folder: &Path) -> Result<()> {
        Ok(std::fs::write(folder.join("script"), postcard::to_allocvec(self)?)?)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(folder: &Path) -> Result<Self> {
        Ok(postcard::from_bytes(&std::fs::read(folder.join("script"))?)?)
    }

    /// Where the compiled module with this number is.
    pub fn module_path(folder: &Path, number: u32) -> PathBuf {
        folder.join(format!("{number}.cwasm"))
    }
}

/// One directive of a script.
#[derive(Deserialize, Serialize)]
pub enum Command {
    /// Instantiates a module, which becomes the current one.
    Module { name: Option<String>, module: Compiled },
    /// Lets later modules import from an instance, as `alias`.
    Register { alias: String, instance: Option<String> },
    /// Does something that must not trap.
    Perform(Action),
    /// Does something and checks how it ends.
    Assert(Action, Ending),
    /// An assertion that the host has judged already, such as that a module is invalid.
    Judged(Result<(), String>),
}

/// A module's number, or why it did not compile.
pub type Compiled = Result<u32, String>;

/// Something to do. An instance of `None` is the current one.
#[derive(Deserialize, Serialize)]
pub enum Action {
    Invoke { instance: Option<String>, name: String, args: Vec<Value> },
    Get { instance: Option<String>, name: String },
    Instantiate(Compiled),
}

/// How an action must end.
#[derive(Deserialize, Serialize)]
pub enum Ending {
    Returns(Vec<Pattern>),
    /// In a trap whose description holds this text.
    Traps(String),
    Throws,
    FailsToLink,
}

/// The type of a value that is plain bits.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Number {
    I32,
    I64,
    F32,
    F64,
    V128,
}

/// An argument.
#[derive(Deserialize, Serialize)]
pub enum Value {
    Bits(Number, u128),
    /// The null reference of the parameter's type.
    Null,
    Extern(u32),
}

/// What a result must be.
#[derive(Debug, Deserialize, Serialize)]
pub enum Pattern {
    /// The bits under `mask` are `bits`. A NaN's sign, and perhaps its payload, are free.
    Bits {
        ty: Number,
        bits: u128,
        mask: u128,
    },
    Null,
    /// An `externref` to this number, or to any.
    Extern(Option<u32>),
    Func,
    Either(Vec<Pattern>),
}
