//! Symbolic words, and what the current path knows of predicates.
//!
//! Terms are hash-consed, so two values are the same expression exactly if they are `==`.

use crate::mir::Link;
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityRef, EntitySet, entity_impl};
use cranelift_codegen::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A term's operands have lower numbers than it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(u32);
entity_impl!(Term);

/// A term plus a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub base: Term,
    pub offset: i32,
}

pub(super) type Values = SmallVec<[Value; 4]>;

/// Zero, junk, and what each of the 32 registers holds on entry.
const FIXED_TERMS: usize = 34;
/// How many facts follow their terms into a new normal form, though no register holds them.
const RECENT_FACTS: usize = 8;

impl Value {
    /// What a register holds when any value will do. Nothing that before shows depends on it.
    pub const JUNK: Value = Value::of(Term(1));
    /// The conditions that are known.
    pub const NEVER: Value = Value::number(0);
    pub const ALWAYS: Value = Value::number(1);

    pub const fn of(base: Term) -> Value {
        Value { base, offset: 0 }
    }

    pub const fn number(offset: i32) -> Value {
        Value { base: Term(0), offset }
    }

    pub const fn on_entry(reg: Reg) -> Value {
        Value::of(Term(2 + reg.unit() as u32))
    }

    pub fn plus(self, number: i32) -> Value {
        Value { offset: self.offset.wrapping_add(number), ..self }
    }

    pub fn as_number(self) -> Option<i32> {
        (self.base == Term(0)).then_some(self.offset)
    }

    /// How far it is above the SP on entry, if that is known.
    pub fn on_stack(self) -> Option<i32> {
        (self.base == Value::on_entry(Reg::SP).base).then_some(self.offset)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Head {
    /// The word with this index among the results of a row, which is not interpreted.
    Row { op: Op, word: u8, imms: [i32; 2], link: Link },
    /// `a + (b << shift)`
    Index { shift: i32 },
    /// `if a { b } else { c }`
    Choice,
}

impl Head {
    pub fn of(op: Op, imm: i32) -> Head {
        Head::Row { op, word: 0, imms: [imm, 0], link: Link::None }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The same at every point of the function.
    Fixed,
    /// Some word. Each state has its own reading of it.
    Unknown,
    Apply(Head, Values),
}

pub(super) struct Terms {
    nodes: Vec<Node>,
    numbers: FxHashMap<Node, Term>,
    /// The terms that are or contain a choice.
    with_choice: EntitySet<Term>,
    /// The conditions of all choices.
    chosen_on: FxHashSet<Value>,
    facts: FxHashMap<Value, bool>,
    /// The keys of `facts`, the oldest first.
    trail: Vec<Value>,
}

impl Terms {
    pub fn new() -> Terms {
        Terms {
            nodes: vec![Node::Fixed; FIXED_TERMS],
            numbers: FxHashMap::default(),
            with_choice: EntitySet::new(),
            chosen_on: FxHashSet::default(),
            facts: FxHashMap::default(),
            trail: Vec::new(),
        }
    }

    pub fn node(&self, term: Term) -> &Node {
        &self.nodes[term.index()]
    }

    pub fn unknown(&mut self) -> Value {
        self.nodes.push(Node::Unknown);
        Value::of(Term::new(self.nodes.len() - 1))
    }

    /// The term itself, with no rule applied.
    pub fn intern(&mut self, head: Head, operands: &[Value]) -> Value {
        let node = Node::Apply(head, operands.into());
        let new = Term::new(self.nodes.len());
        let term = *self.numbers.entry(node.clone()).or_insert(new);
        if term == new {
            self.nodes.push(node);
            if head == Head::Choice {
                self.chosen_on.insert(operands[0]);
            }
            if head == Head::Choice || operands.iter().any(|x| self.with_choice.contains(x.base)) {
                self.with_choice.insert(term);
            }
        }
        Value::of(term)
    }

    /// The term in its normal form.
    pub fn apply(&mut self, head: Head, operands: &[Value]) -> Value {
        match head {
            Head::Choice => self.choose(operands[0], operands[1], operands[2]),
            Head::Index { shift } => self.index(operands[0], operands[1], shift),
            Head::Row { op: Op::PNot, .. } => self.not(operands[0]),
            Head::Row { op, word, imms, link } => match op.row().opposite {
                Some(other) if other < op => {
                    let opposite = self.intern(Head::Row { op: other, word, imms, link }, operands);
                    self.not(opposite)
                }
                _ => self.intern(head, operands),
            },
        }
    }

    /// The head and operands of `value`, if it is an application with nothing added.
    pub fn parts(&self, value: Value) -> Option<(Head, &[Value])> {
        match self.node(value.base) {
            Node::Apply(head, operands) if value.offset == 0 => Some((*head, operands)),
            _ => None,
        }
    }

    /// `condition` without its `not`, and whether it had none.
    pub fn positive(&self, condition: Value) -> (Value, bool) {
        match self.parts(condition) {
            Some((Head::Row { op: Op::PNot, .. }, &[inner])) => (inner, false),
            _ => (condition, true),
        }
    }

    pub fn not(&mut self, condition: Value) -> Value {
        match self.positive(condition) {
            (inner, false) => inner,
            (Value::ALWAYS, _) => Value::NEVER,
            (Value::NEVER, _) => Value::ALWAYS,
            _ => self.intern(Head::of(Op::PNot, 0), &[condition]),
        }
    }

    /// `base + (index << shift)`, with the numbers of both taken out.
    pub fn index(&mut self, base: Value, index: Value, shift: i32) -> Value {
        let number = index.offset << shift;
        if index.as_number().is_some() {
            return base.plus(number);
        }
        let sum = self.intern(Head::Index { shift }, &[base.base, index.base].map(Value::of));
        sum.plus(base.offset).plus(number)
    }

    pub fn choose(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        if let Some(holds) = self.truth(condition) {
            return if holds { then } else { otherwise };
        }
        let (yes, no) =
            (self.given(then, condition, true), self.given(otherwise, condition, false));
        match self.positive(condition) {
            _ if yes == no => yes,
            (test, true) => self.intern(Head::Choice, &[test, yes, no]),
            (test, false) => self.intern(Head::Choice, &[test, no, yes]),
        }
    }

    /// The arm of `value` that counts, if it is a choice on `condition`; or else `value`.
    pub fn given(&self, value: Value, condition: Value, holds: bool) -> Value {
        let (test, sense) = self.positive(condition);
        match self.parts(Value::of(value.base)) {
            Some((Head::Choice, &[own, yes, no])) if own == test => {
                (if sense == holds { yes } else { no }).plus(value.offset)
            }
            _ => value,
        }
    }

    /// Whether `condition` holds, if this path knows.
    pub fn truth(&self, condition: Value) -> Option<bool> {
        match self.positive(condition) {
            (Value::ALWAYS, _) => Some(true),
            (Value::NEVER, _) => Some(false),
            (test, sense) => self.facts.get(&test).map(|&holds| holds == sense),
        }
    }

    /// `condition`, or `ALWAYS` or `NEVER` if this path knows which.
    pub fn decided(&self, condition: Value) -> Value {
        self.truth(condition).map_or(condition, |holds| Value::number(holds.into()))
    }

    /// Learns whether `condition` holds, and makes every choice on it in `values`. One side may
    /// compute a value before a branch and the other after it, and both must get the same term.
    pub fn assume<'a>(
        &mut self,
        condition: Value,
        holds: bool,
        values: impl Iterator<Item = &'a mut Value>,
    ) {
        let (test, _) = self.positive(condition);
        if self.learn(condition, holds) && self.chosen_on.contains(&test) {
            let mut done = FxHashMap::default();
            // What a packet's first branch has decided is still needed after its second.
            for index in self.trail.len().saturating_sub(RECENT_FACTS)..self.trail.len() {
                self.rebuilt(self.trail[index], test.base, &mut done);
            }
            values.for_each(|value| *value = self.rebuilt(*value, test.base, &mut done));
        }
    }

    /// Says whether it is news.
    fn learn(&mut self, condition: Value, holds: bool) -> bool {
        let is_news = self.truth(condition).is_none();
        if is_news {
            let (test, sense) = self.positive(condition);
            self.facts.insert(test, holds == sense);
            self.trail.push(test);
        }
        is_news
    }

    /// `value` in normal form again, now that `test` is known.
    fn rebuilt(&mut self, value: Value, test: Term, done: &mut FxHashMap<Term, Value>) -> Value {
        let result = |terms: &Terms, done: &FxHashMap<Term, Value>, of: Value| {
            if of.base > test && terms.with_choice.contains(of.base) {
                done.get(&of.base).map(|new| new.plus(of.offset))
            } else {
                Some(of)
            }
        };
        let mut stack = Vec::new();
        loop {
            let top = stack.last().copied().unwrap_or(value);
            if let Some(new) = result(self, done, top) {
                match stack.pop() {
                    Some(_) => continue,
                    None => return new,
                }
            }
            let Node::Apply(head, old) = self.node(top.base).clone() else {
                unreachable!("only an application contains a choice")
            };
            let operands: Option<Values> = old.iter().map(|&x| result(self, done, x)).collect();
            let Some(operands) = operands else {
                stack.extend(old);
                continue;
            };
            let new = self.apply(head, &operands);
            if let Some(holds) = self.truth(Value::of(top.base)) {
                self.learn(new, holds);
            }
            done.insert(top.base, new);
        }
    }

    /// How many facts there are, for `forget` to go back to.
    pub fn fact_count(&self) -> usize {
        self.trail.len()
    }

    pub fn forget(&mut self, count: usize) {
        for test in self.trail.drain(count..) {
            self.facts.remove(&test);
        }
    }
}
