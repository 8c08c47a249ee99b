//! Settings as a command line or a header spells them.

use crate::input::inert;
use anyhow::{Result, anyhow, bail};
use cranelift_codegen::settings::{self, Configurable, Flags, SetError};
use hexagon_isa::{Backend, Builder};
use std::fmt::Write;

/// A target with Cranelift's shared settings and Hexagon's own. `opt_level` starts as `speed`.
#[derive(Clone)]
pub struct Settings {
    shared: settings::Builder,
    hexagon: Builder,
}

impl Default for Settings {
    fn default() -> Self {
        Self::for_target("hexagon").expect("`hexagon` is a target")
    }
}

impl Settings {
    /// Starts from a triple, which settings may follow: `hexagon cpu=v66`.
    pub fn for_target(target: &str) -> Result<Self> {
        let mut words = target.split_whitespace();
        let hexagon = Builder::from_name(&inert(words.next().unwrap_or_default()))?;
        let mut settings = Self { shared: settings::builder(), hexagon };
        settings.set("opt_level=speed")?;
        settings.set_all(words)?;
        Ok(settings)
    }

    /// Applies `name=value`, or `name` to turn a switch on.
    pub fn set(&mut self, setting: &str) -> Result<()> {
        let setting = &inert(setting);
        let apply = |to: &mut dyn Configurable| match setting.split_once('=') {
            Some((name, value)) => to.set(name, value),
            None => to.enable(setting),
        };
        let result = match apply(&mut self.shared) {
            Err(SetError::BadName(_)) => apply(&mut self.hexagon),
            result => result,
        };
        result.or_else(|error| match error {
            SetError::BadName(name) => {
                let names: Vec<_> = self.rows().map(|row| row.name).collect();
                bail!("unknown setting `{name}`; the settings are {}", names.join(", "))
            }
            SetError::BadType => Err(anyhow!("`{setting}` needs a value: `{setting}=VALUE`")),
            SetError::BadValue(expected) => bail!("bad value in `{setting}`; expected {expected}"),
        })
    }

    /// Applies each setting in turn.
    pub fn set_all(&mut self, settings: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        settings.into_iter().try_for_each(|setting| self.set(setting.as_ref()))
    }

    /// Makes a backend with these settings.
    pub fn backend(&self) -> Result<Backend> {
        Ok(self.hexagon.finish(Flags::new(self.shared.clone()))?)
    }

    /// Every setting with its value and what it does, for `--help`.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for Row { name, value, description } in self.rows() {
            let _ = writeln!(text, "  {name}={value}\n          {description}");
        }
        text
    }

    /// Hexagon's settings, then the shared ones.
    fn rows(&self) -> impl Iterator<Item = Row> {
        let own = self.hexagon.isa_flags().iter().map(|setting| Row {
            name: setting.name,
            value: setting.value,
            description: setting.description.into(),
        });
        let values: Vec<_> = Flags::new(self.shared.clone()).iter().collect();
        let shared = self.shared.iter().filter_map(move |setting| {
            let value = values.iter().find(|value| value.name == setting.name)?.value_string();
            let choices = setting.values.map(|values| format!(" One of {}.", values.join(", ")));
            let description = format!("{}{}", setting.description, choices.unwrap_or_default());
            Some(Row { name: setting.name, value, description })
        });
        own.chain(shared)
    }
}

struct Row {
    name: &'static str,
    value: String,
    description: String,
}

/// Refuses a name that is not a pass, and lists those that are.
pub fn check_pass_name(name: &str) -> Result<()> {
    if !Backend::pass_names().any(|known| known == name) {
        let names: Vec<_> = Backend::pass_names().collect();
        bail!("unknown pass `{}`; the passes are {}", inert(name), names.join(", "));
    }
    Ok(())
}

/// A backend for tests: `hexagon` with `enable_checkers`, and then `settings`.
pub fn backend(settings: &[&str]) -> Result<Backend> {
    let mut all = Settings::for_target("hexagon enable_checkers")?;
    all.set_all(settings)?;
    all.backend()
}
