//! Sorts the accesses of a loop into streams and tables.

use super::Outcome;
use super::graph::{Graph, Kind, Node};
use super::read::{Body, Load};
use crate::mir::Area;
use crate::target::Operator::{Add, Or, Sub};
use crate::target::VECTOR_BYTES;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

const MAX_FIELDS: i32 = 4;
const MAX_STREAMS: usize = 64;
/// Each takes one of the eight low words for its alignment.
const MAX_SLIDING: usize = 4;
const MAX_ENTRIES: i32 = 256;
const WALKS: &str = "an access does not walk up an array by 1 to 4 elements";

/// An address that is `base + offset + stride * iteration`.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub base: Node,
    pub offset: i32,
    pub stride: i32,
}

impl Walk {
    pub fn of(graph: &mut Graph, address: Node) -> Option<Walk> {
        let (start, step) = graph.start_and_step(address, Kind::Iteration)?;
        let (base, offset) = graph.base_and_offset(start);
        Some(Walk { base, offset, stride: graph.as_number(step)? })
    }

    fn fields(self, bytes: i32) -> Outcome<usize> {
        let is_fit = self.stride % bytes == 0 && (1..=MAX_FIELDS).contains(&(self.stride / bytes));
        is_fit.then_some((self.stride / bytes) as usize).ok_or(WALKS)
    }
}

/// An array of records with `fields` elements of `bytes` each, and a record for each iteration.
#[derive(Clone, Copy)]
pub(super) struct Records {
    pub walk: Walk,
    pub bytes: i32,
    pub fields: usize,
    pub area: Area,
}

impl Records {
    /// How many elements after the start of a record an access lies, if it is of this array.
    fn element(&self, walk: Walk, bytes: i32, area: Area) -> Option<i32> {
        let distance = walk.offset - self.walk.offset;
        let is_alike =
            (walk.base, walk.stride, bytes) == (self.walk.base, self.walk.stride, self.bytes);
        (is_alike && area == self.area && distance % bytes == 0).then_some(distance / bytes)
    }

    pub fn start(&self, graph: &mut Graph) -> Node {
        graph.with(Add, self.walk.base, self.walk.offset)
    }
}

/// Records that are loaded. The last field is always one that the loop reads.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub records: Records,
    /// How far after the start of its record an iteration first reads. Negative for a stencil.
    pub lead: i32,
    /// It is read by aligned loads, each of which serves two rounds.
    pub slides: bool,
    /// The condition under which an iteration reads it, unless all do. Then it has one field that is read.
    pub when: Option<Node>,
}

/// Records that are stored. The first field is always one that the loop writes.
pub(super) struct Sink {
    pub records: Records,
    /// For each field that is written: its value, and when.
    pub values: Vec<Option<(Node, Node)>>,
}

impl Sink {
    /// Whether every iteration writes every field.
    pub fn is_whole(&self, graph: &Graph) -> bool {
        self.values.iter().all(|it| it.is_some_and(|(_, when)| graph.as_number(when) == Some(1)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Table {
    pub start: Node,
    /// From 0, and below `entries`.
    pub index: Node,
    pub entries: i32,
    pub bytes: i32,
    pub area: Area,
}

/// Where a load that is not uniform finds its values.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// In the record of the iteration that is `delay` earlier.
    Field {
        source: usize,
        field: usize,
        delay: usize,
    },
    Table(Table),
}

#[derive(Default)]
pub(super) struct Arrays {
    pub sources: Vec<Source>,
    pub sinks: Vec<Sink>,
    pub places: FxHashMap<Node, Place>,
    /// For each store, the index of its sink.
    pub sink_of: Vec<usize>,
}

impl Arrays {
    pub fn new(graph: &mut Graph, body: &Body) -> Outcome<Arrays> {
        let mut arrays = Arrays::default();
        let loads = distinct_loads(graph, body)?;
        arrays.add_loads(graph, &loads)?;
        arrays.add_stores(graph, body)?;
        match arrays.sources.len() + arrays.sinks.len() {
            0 => Err("it walks no array"),
            1..=MAX_STREAMS => Ok(arrays),
            _ => Err("it walks too many arrays"),
        }
    }

    /// The bits of the narrowest lane, which decide how many iterations a round does.
    pub fn narrowest(&self) -> u32 {
        let has_table = self.places.values().any(|place| matches!(place, Place::Table(_)));
        let records =
            self.sources.iter().map(|it| it.records).chain(self.sinks.iter().map(|it| it.records));
        records.map(|records| records.bytes as u32).fold(if has_table { 1 } else { 4 }, u32::min)
            * u8::BITS
    }

    fn add_loads(&mut self, graph: &mut Graph, loads: &[Load]) -> Outcome<()> {
        let mut walking = Vec::new();
        for load in loads {
            let is_certain = graph.as_number(load.condition) == Some(1);
            match Walk::of(graph, load.address).filter(|_| !graph.is_uniform(load.address)) {
                Some(walk) => walking.push((walk, load)),
                None if !is_certain => return Err("a load that runs only sometimes could fault"),
                None if graph.is_uniform(load.address) => {}
                None => drop(
                    self.places.insert(load.node, Place::Table(table(graph, load).ok_or(WALKS)?)),
                ),
            }
        }
        walking.sort_by_key(|(walk, _)| -walk.offset);
        for (walk, load) in walking {
            let (bytes, area, fields) = (load.bytes, load.access.area, walk.fields(load.bytes)?);
            let is_outer = graph.is_fixed(walk.base);
            let when = Some(load.condition).filter(|&it| graph.as_number(it) != Some(1));
            // One vector of the round before is at hand, but not in an inner loop.
            let reach = if is_outer { (VECTOR_BYTES - 1) / walk.stride * fields as i32 } else { 0 };
            let known = self.sources.iter().enumerate().find_map(|(index, source)| {
                let element = source.records.element(walk, bytes, area)?;
                (element >= -reach && when.or(source.when).is_none()).then_some((index, element))
            });
            let (source, element) = known.unwrap_or_else(|| {
                let walk = Walk { offset: walk.offset + bytes - walk.stride, ..walk };
                let slides = is_outer
                    && when.is_none()
                    && self.sources.iter().filter(|it| it.slides).count() < MAX_SLIDING;
                self.sources.push(Source {
                    records: Records { walk, bytes, fields, area },
                    lead: 0,
                    slides,
                    when,
                });
                (self.sources.len() - 1, fields as i32 - 1)
            });
            self.sources[source].lead = element * bytes;
            let (field, record) =
                (element.rem_euclid(fields as i32), element.div_euclid(fields as i32));
            self.places.insert(
                load.node,
                Place::Field { source, field: field as usize, delay: -record as usize },
            );
        }
        Ok(())
    }

    fn add_stores(&mut self, graph: &mut Graph, body: &Body) -> Outcome<()> {
        let walks = body.stores.iter().map(|store| Walk::of(graph, store.address).ok_or(WALKS));
        let mut walks: Vec<(usize, Walk)> =
            walks.collect::<Outcome<Vec<_>>>()?.into_iter().enumerate().collect();
        walks.sort_by_key(|(_, walk)| walk.offset);
        self.sink_of = vec![0; walks.len()];
        for (index, walk) in walks {
            let store = body.stores[index];
            let (bytes, area, fields) = (store.bytes, store.access.area, walk.fields(store.bytes)?);
            let known = self.sinks.iter().enumerate().find_map(|(index, sink)| {
                let field = sink.records.element(walk, bytes, area)? as usize;
                (field < fields).then_some((index, field))
            });
            let (sink, field) = known.unwrap_or_else(|| {
                let records = Records { walk, bytes, fields, area };
                self.sinks.push(Sink { records, values: vec![None; fields] });
                (self.sinks.len() - 1, 0)
            });
            self.sink_of[index] = sink;
            let written = &mut self.sinks[sink].values[field];
            *written = Some(match *written {
                Some((earlier, when)) => (
                    graph.select(store.condition, store.value, earlier),
                    graph.binary(Or, when, store.condition),
                ),
                None => (store.value, store.condition),
            });
        }
        Ok(())
    }
}

/// Each load once. Its condition holds if the iteration reads those bytes, and is 1 if it always touches them.
fn distinct_loads(graph: &mut Graph, body: &Body) -> Outcome<Vec<Load>> {
    let mut loads: Vec<Load> = Vec::new();
    for load in &body.loads {
        // A uniform load may come before the test that no store changes its address.
        if load.stores_before > 0
            && graph.is_uniform(load.address)
            && graph[load.address].depends.memory
        {
            return Err("a store may change the address of a load");
        }
        match loads.iter_mut().find(|known| known.node == load.node) {
            // A later condition that comes from the loaded value cannot decide whether to load it.
            Some(known) if load.condition > load.node && graph[load.condition].depends.memory => {
                known.condition = graph.binary(Or, known.condition, load.condition);
                if graph.as_number(known.condition).is_none() {
                    return Err("a load that runs only sometimes could fault");
                }
            }
            Some(known) => known.condition = graph.binary(Or, known.condition, load.condition),
            None => loads.push(*load),
        }
    }
    let mut touched: FxHashMap<(Node, i32), Node> = FxHashMap::default();
    let read = loads.iter().map(|load| ((load.address, load.bytes), load.condition));
    let stored = body.stores.iter().map(|store| ((store.address, store.bytes), store.condition));
    for (bytes, condition) in read.chain(stored) {
        let when = touched.entry(bytes).or_insert(condition);
        *when = graph.binary(Or, *when, condition);
    }
    for load in &mut loads {
        let when = touched[&(load.address, load.bytes)];
        if graph.as_number(when).is_some() {
            load.condition = when;
        }
    }
    Ok(loads)
}

/// The table that `load` looks in, if the range of its index is small.
fn table(graph: &mut Graph, load: &Load) -> Option<Table> {
    let sum = graph.flatten(load.address, |_| true);
    let (mut start, mut index) = (graph.number(sum.constant), graph.number(0));
    for (term, times) in sum.terms {
        match graph.is_fixed(term) {
            true => start = graph.plus(start, term, times),
            false if times % load.bytes == 0 => index = graph.plus(index, term, times / load.bytes),
            false => return None,
        }
    }
    let (least, most) = graph[index].range;
    let entries = most.checked_sub(least).filter(|&last| last < MAX_ENTRIES)? + 1;
    let start = graph.with(Add, start, least.wrapping_mul(load.bytes));
    let index = graph.with(Sub, index, least);
    Some(Table {
        start: graph.tidy(start),
        index,
        entries,
        bytes: load.bytes,
        area: load.access.area,
    })
}
