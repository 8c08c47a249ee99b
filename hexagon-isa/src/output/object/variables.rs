//! DWARF entries for a function's variables, and for their types.

use crate::compiled::Variable;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use cranelift_codegen::ir::Type;
use gimli::Register;
use gimli::write::{AttributeValue, DwarfUnit, Expression, UnitEntryId};

const SP: Register = Register(29);

/// The entry of each type so far, by its name.
#[derive(Default)]
pub(super) struct Types(BTreeMap<String, UnitEntryId>);

impl Types {
    /// CLIF's integers have no sign, and are shown as signed.
    fn entry(&mut self, dwarf: &mut DwarfUnit, ty: Type) -> UnitEntryId {
        if let Some(&known) = self.0.get(&ty.to_string()) {
            return known;
        }
        let (root, size) = (dwarf.unit.root(), AttributeValue::Udata(ty.bytes().into()));
        let id = if ty.is_vector() {
            let lane = self.entry(dwarf, ty.lane_type());
            let array = dwarf.unit.add(root, gimli::DW_TAG_array_type);
            dwarf.unit.get_mut(array).set(gimli::DW_AT_type, AttributeValue::UnitRef(lane));
            let range = dwarf.unit.add(array, gimli::DW_TAG_subrange_type);
            dwarf
                .unit
                .get_mut(range)
                .set(gimli::DW_AT_count, AttributeValue::Udata(ty.lane_count().into()));
            array
        } else {
            let (id, name) =
                (dwarf.unit.add(root, gimli::DW_TAG_base_type), dwarf.strings.add(ty.to_string()));
            let encoding = if ty.is_float() { gimli::DW_ATE_float } else { gimli::DW_ATE_signed };
            let entry = dwarf.unit.get_mut(id);
            entry.set(gimli::DW_AT_name, AttributeValue::StringRef(name));
            entry.set(gimli::DW_AT_encoding, AttributeValue::Encoding(encoding));
            entry.set(gimli::DW_AT_byte_size, size);
            id
        };
        *self.0.entry(ty.to_string()).or_insert(id)
    }

    pub fn add_variable(
        &mut self,
        dwarf: &mut DwarfUnit,
        function: UnitEntryId,
        name: &str,
        variable: &Variable,
    ) {
        let (ty, name) = (self.entry(dwarf, variable.ty), dwarf.strings.add(name));
        let mut location = Expression::new();
        location.op_breg(SP, variable.sp_offset.into());
        let tag = if variable.is_parameter {
            gimli::DW_TAG_formal_parameter
        } else {
            gimli::DW_TAG_variable
        };
        let id = dwarf.unit.add(function, tag);
        let entry = dwarf.unit.get_mut(id);
        entry.set(gimli::DW_AT_name, AttributeValue::StringRef(name));
        entry.set(gimli::DW_AT_type, AttributeValue::UnitRef(ty));
        entry.set(gimli::DW_AT_location, AttributeValue::Exprloc(location));
    }
}
