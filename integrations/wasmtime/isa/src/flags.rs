//! The backend's settings, in the table that Cranelift's generator makes for its own backends.

use cranelift_codegen::settings::detail::{Descriptor, Detail, Template};
use cranelift_codegen::settings::{Builder, Configurable, Value};
use cranelift_codegen::{CodegenError, CodegenResult};
use cranelift_codegen_shared::constant_hash::simple_hash;
use hexagon_isa::settings::Flags;
use std::sync::LazyLock;

/// The name of the ISA, and of its group of settings.
pub const GROUP: &str = "hexagon";

/// The default settings.
pub fn builder() -> Builder {
    static TEMPLATE: LazyLock<Template> = LazyLock::new(template);
    Builder::new(&TEMPLATE)
}

/// Gives `target` each of `values`.
pub fn copy(
    values: impl Iterator<Item = Value>,
    target: &mut impl Configurable,
) -> CodegenResult<()> {
    for value in values {
        let result = target.set(value.name, &value.value_string());
        result.map_err(|error| CodegenError::Unsupported(error.to_string()))?;
    }
    Ok(())
}

/// Each setting gets a byte of its own. All but `cpu` are switches.
fn template() -> Template {
    let is_cpu = |name: &String| Flags::default().set("cpu", name).is_ok();
    let cpus = (0..=u8::MAX).map(|version| format!("v{version}")).filter(is_cpu);
    let cpus: Vec<&'static str> = cpus.map(|name| &*name.leak()).collect();

    let (mut descriptors, mut defaults) = (Vec::new(), Vec::new());
    for (offset, setting) in (0..).zip(Flags::default().iter()) {
        let (detail, default) = match cpus.iter().position(|&cpu| cpu == setting.value) {
            Some(index) => {
                (Detail::Enum { last: cpus.len() as u8 - 1, enumerators: 0 }, index as u8)
            }
            None => (Detail::Bool { bit: 0 }, u8::from(setting.value == "true")),
        };
        let (name, description) = (setting.name, setting.description);
        descriptors.push(Descriptor { name, description, offset, detail });
        defaults.push(default);
    }
    Template {
        name: GROUP,
        hash_table: hash_table(&descriptors).leak(),
        descriptors: descriptors.leak(),
        enumerators: cpus.leak(),
        defaults: defaults.leak(),
        presets: &[],
    }
}

/// Cranelift looks a name up by quadratic probing, in a table whose size is a power of two.
fn hash_table(descriptors: &[Descriptor]) -> Vec<u16> {
    const EMPTY: u16 = u16::MAX;
    let mut table = vec![EMPTY; (2 * descriptors.len()).next_power_of_two()];
    for (index, descriptor) in (0..).zip(descriptors) {
        let (mut slot, mut step) = (simple_hash(descriptor.name) % table.len(), 0);
        while table[slot] != EMPTY {
            step += 1;
            slot = (slot + step) % table.len();
        }
        table[slot] = index;
    }
    table
}
