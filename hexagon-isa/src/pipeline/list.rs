//! The machine passes in order, and why that is their order.

use super::pass::Pass;
use super::pass::Run::{Fallible, Plain, Untidy, UntidyFallible, UntidyWithEnv, WithEnv};
use crate::analysis::{Cfg, Heaps};
use crate::mir::{Function, Phase};
use crate::opt::{division, loops, modulo, scalar, schedule, vectorize};
use crate::target::settings::Switch::*;
use crate::{pack, regalloc};
use core::ops::RangeInclusive;

// What passes take.
const SSA: RangeInclusive<Phase> = Phase::Ssa..=Phase::Ssa;
const HARDWARE: RangeInclusive<Phase> = Phase::HardwareLoops..=Phase::HardwareLoops;
const ALLOCATED: RangeInclusive<Phase> = Phase::Allocated..=Phase::Allocated;
const FRAMED: RangeInclusive<Phase> = Phase::Framed..=Phase::Framed;
const LAID_OUT: RangeInclusive<Phase> = Phase::LaidOut..=Phase::LaidOut;
const ANY_SSA: RangeInclusive<Phase> = Phase::Ssa..=Phase::HardwareLoops;
const ANY_GRAPH: RangeInclusive<Phase> = Phase::Ssa..=Phase::Framed;

// The passes that run more than once.
const DEAD_CODE: Pass = Pass::always("dead-code", ANY_SSA, Plain(scalar::dead_code::run));
const SIMPLIFY: Pass = Pass::always("simplify-cfg", ANY_GRAPH, Plain(scalar::simplify_cfg::run));
const THREAD_JUMPS: Pass =
    Pass::switched("cfg-optimizer", CfgOptimizer, ANY_GRAPH, Plain(scalar::simplify_cfg::run));
const PEEPHOLE: Pass = Pass::switched("peephole", Peephole, SSA, Plain(scalar::peephole::run));
const CSE: Pass = Pass::always("cse", SSA, Plain(scalar::cse::run));

const FLATTEN: Pass =
    Pass::switched("flatten", Unrolling, SSA, UntidyWithEnv(loops::unroll::flatten))
        .grows()
        .only_if(LOOPS)
        .tidied_by(&[SIMPLIFY, PEEPHOLE, DEAD_CODE]);
const RESCHEDULE: Pass =
    Pass::switched("schedule", Scheduler, HARDWARE, WithEnv(schedule::run_after_spilling));

// The passes that both lists have.
const PARK: Pass = Pass::always("park", SSA, Fallible(|func, _| regalloc::park::run(func)));
const PROVE_ALIGNMENT: Pass =
    Pass::always("prove-alignment", SSA, Plain(scalar::prove_alignment::run));
const CLAMPS: Pass =
    Pass::always("clamps", SSA, Plain(scalar::clamps::finish)).only_if(Heaps::occur_in);
const ALIGN: Pass =
    Pass::always("align", SSA, UntidyWithEnv(scalar::align::run)).only_if(scalar::align::applies);
const HARDWARE_LOOPS: Pass = Pass::always("hardware-loops", SSA, Plain(loops::hardware::run))
    .only_if(loops::hardware::applies)
    .leaves(Phase::HardwareLoops);
const REGALLOC: Pass =
    Pass::always("regalloc", HARDWARE, Fallible(regalloc::run)).leaves(Phase::Allocated);
const EXPAND_ATOMICS: Pass = Pass::always("expand-atomics", ALLOCATED, Plain(pack::atomics::run));
const IDLE_COPIES: Pass = Pass::always("idle-copies", ALLOCATED, Plain(pack::copies::remove_idle));
const FRAME: Pass =
    Pass::always("frame", ALLOCATED, WithEnv(regalloc::frame::run)).leaves(Phase::Framed);
const LAYOUT: Pass =
    Pass::always("layout", FRAMED, Plain(pack::layout::run)).leaves(Phase::LaidOut);
const PACKETIZE: Pass =
    Pass::always("packetize", LAID_OUT, Fallible(pack::relax::run)).leaves(Phase::Packed);

const LOOPS: fn(&Function) -> bool = |func| Cfg::of(func).has_cycles;
const COUNTED_LOOPS: fn(&Function) -> bool = Function::has_counted_loops;

/// For `opt_level=none`: little but what the code is wrong without.
pub(super) const QUICK: &[Pass] = &[
    DEAD_CODE,
    PARK,
    PROVE_ALIGNMENT,
    CLAMPS,
    ALIGN,
    HARDWARE_LOOPS,
    REGALLOC,
    EXPAND_ATOMICS,
    IDLE_COPIES,
    FRAME,
    LAYOUT,
    PACKETIZE,
];

#[rustfmt::skip]
pub(super) const OPTIMIZING: &[Pass] = &[
    DEAD_CODE,
    SIMPLIFY,
    PEEPHOLE,
    CSE,
    Pass::switched("small-division", StrengthReduction, SSA, Plain(scalar::small_division::run))
        .only_if(division::occurs_in),
    Pass::switched("remove-extends", RemoveExtends, SSA, Plain(scalar::remove_extends::run)),
    Pass::switched("short-copies", MemoryOpt, SSA, Untidy(scalar::short_copies::run))
        .grows().only_if(scalar::short_copies::applies).tidied_by(&[PEEPHOLE]),
    Pass::switched("gen-predicate", GenPredicate, SSA, Plain(scalar::gen_predicate::run)),
    DEAD_CODE,
    Pass::switched("tables", CfgOptimizer, SSA, Untidy(scalar::tables::run))
        .grows().only_if(scalar::tables::applies).tidied_by(&[DEAD_CODE, SIMPLIFY]),
    Pass::switched("saturate", FixedPoint, SSA, Untidy(scalar::dsp::saturate::run))
        .only_if(scalar::dsp::saturate::applies).tidied_by(&[PEEPHOLE, DEAD_CODE, SIMPLIFY]),
    Pass::switched("wide-products", FixedPoint, SSA, Untidy(scalar::dsp::wide_products))
        .tidied_by(&[PEEPHOLE, CSE, DEAD_CODE]),
    Pass::switched("gen-insert", GenInsert, SSA, Plain(scalar::gen_insert::run)),
    Pass::switched("gen-extract", GenExtract, SSA, Plain(scalar::gen_extract::run)),
    Pass::switched("merge-arms", IfConversion, SSA, Plain(scalar::merge_arms::run)),
    Pass::switched("if-convert", IfConversion, SSA, Untidy(scalar::if_convert::run))
        .tidied_by(&[SIMPLIFY]),
    Pass::always("rotate", SSA, UntidyWithEnv(loops::rotate::run))
        .only_if(LOOPS).tidied_by(&[SIMPLIFY, DEAD_CODE, SIMPLIFY]),
    PEEPHOLE,
    // The negations that the peephole has bypassed would count as uses.
    DEAD_CODE.only_if(scalar::split_branches::applies),
    Pass::switched("split-branches", CfgOptimizer, SSA, Plain(scalar::split_branches::run))
        .only_if(scalar::split_branches::applies),
    Pass::switched("hoist-masks", Hoisting, SSA, Plain(loops::masks::run)).only_if(LOOPS),
    Pass::switched("reciprocal", StrengthReduction, SSA, WithEnv(loops::reciprocal::run))
        .grows().only_if(LOOPS),
    Pass::switched("no-wrap", Versioning, SSA, Plain(loops::no_wrap::run)).grows().only_if(LOOPS),
    PARK,
    FLATTEN.tidied_by(&[SIMPLIFY, PEEPHOLE, DEAD_CODE, FLATTEN, CSE]),
    Pass::switched("search-hvx", Vectorizer, SSA, UntidyWithEnv(vectorize::hvx::search::run))
        .grows().only_if(LOOPS).tidied_by(&[SIMPLIFY, PEEPHOLE, DEAD_CODE]),
    Pass::switched("count-loops", HardwareLoops, SSA, UntidyWithEnv(loops::count::run))
        .only_if(LOOPS).tidied_by(&[DEAD_CODE]),
    Pass::switched("version", Versioning, SSA, UntidyWithEnv(loops::version::run))
        .grows().only_if(COUNTED_LOOPS).tidied_by(&[SIMPLIFY, PEEPHOLE, DEAD_CODE]),
    Pass::switched("implied-checks", Versioning, SSA, Untidy(scalar::clamps::remove_implied))
        .only_if(Heaps::occur_in).tidied_by(&[PEEPHOLE, CSE, DEAD_CODE]),
    Pass::switched("vectorize-hvx", Vectorizer, SSA, UntidyWithEnv(vectorize::hvx::run))
        .grows().only_if(COUNTED_LOOPS).tidied_by(&[SIMPLIFY, PEEPHOLE, DEAD_CODE, SIMPLIFY]),
    Pass::switched("jam", Unrolling, SSA, UntidyWithEnv(vectorize::hvx::jam::run))
        .grows().only_if(COUNTED_LOOPS).tidied_by(&[SIMPLIFY, PEEPHOLE, DEAD_CODE, SIMPLIFY]),
    Pass::switched("vectorize", Vectorizer, SSA, UntidyWithEnv(vectorize::run))
        .grows().only_if(COUNTED_LOOPS).tidied_by(&[SIMPLIFY, DEAD_CODE]),
    Pass::switched("unroll", Unrolling, SSA, UntidyWithEnv(loops::unroll::run))
        .grows().only_if(COUNTED_LOOPS).tidied_by(&[SIMPLIFY, PEEPHOLE]),
    Pass::switched("carry", Pipelining, SSA, Untidy(loops::carry::run)).only_if(LOOPS),
    Pass::switched("common-gep", CommonGep, SSA, Plain(scalar::common_gep::run)),
    CSE,
    DEAD_CODE,
    Pass::switched("halves", FixedPoint, SSA, Untidy(scalar::dsp::halves))
        .tidied_by(&[PEEPHOLE, DEAD_CODE]),
    PROVE_ALIGNMENT,
    Pass::switched("separate", Versioning, SSA, UntidyWithEnv(loops::separate::run))
        .grows().only_if(COUNTED_LOOPS).tidied_by(&[SIMPLIFY, PEEPHOLE, CSE, DEAD_CODE]),
    Pass::switched("reassociate", Pipelining, SSA, Plain(loops::reassociate::run)).only_if(LOOPS),
    Pass::switched("retime", Pipelining, SSA, Plain(loops::retime::run)).only_if(LOOPS),
    Pass::switched("strength-reduction", StrengthReduction, SSA, Plain(loops::strength::run))
        .only_if(LOOPS),
    Pass::switched("test-alignment", Versioning, SSA, Plain(scalar::test_alignment::run))
        .grows().only_if(scalar::align::applies),
    CLAMPS,
    ALIGN.tidied_by(&[PEEPHOLE, CSE]),
    Pass::switched("memops", MemoryOpt, SSA, Plain(scalar::memops::run)),
    PEEPHOLE,
    Pass::switched("known-arguments", Peephole, SSA, Plain(scalar::known_arguments::run)),
    DEAD_CODE,
    Pass::switched("bit-tests", Peephole, SSA, Plain(scalar::bit_tests::run)),
    Pass::switched("index", CommonGep, SSA, Plain(scalar::index::run)),
    Pass::switched("sink", Hoisting, SSA, Untidy(scalar::sink::run))
        .only_if(LOOPS).tidied_by(&[DEAD_CODE]),
    Pass::switched("exit-values", StrengthReduction, SSA, Untidy(loops::exit_values::run))
        .only_if(LOOPS).tidied_by(&[DEAD_CODE]),
    Pass::switched("hoist", Hoisting, SSA, Plain(loops::hoist::run)).only_if(LOOPS),
    Pass::switched("expand-condsets", ExpandCondsets, SSA, Plain(scalar::expand_condsets::run)),
    Pass::always("fuse", SSA, Plain(scalar::fuse::run)),
    Pass::switched("pipeline", Pipelining, SSA, UntidyWithEnv(modulo::run))
        .grows().only_if(LOOPS).tidied_by(&[DEAD_CODE]),
    SIMPLIFY,
    HARDWARE_LOOPS,
    Pass::switched("post-increment", StrengthReduction, HARDWARE, Plain(scalar::post_increment::run)),
    Pass::switched("heads", Speculation, HARDWARE, Untidy(schedule::heads::run))
        .grows().only_if(LOOPS).tidied_by(&[DEAD_CODE, SIMPLIFY]),
    Pass::switched("schedule", Scheduler, HARDWARE, WithEnv(schedule::run)),
    Pass::switched("spill", Spilling, HARDWARE, UntidyFallible(regalloc::spill::run))
        .tidied_by(&[DEAD_CODE, RESCHEDULE]),

    REGALLOC,
    EXPAND_ATOMICS,
    IDLE_COPIES,
    Pass::switched("propagate", Peephole, ALLOCATED, Plain(pack::propagate::run)),
    Pass::switched("edge-moves", CfgOptimizer, ALLOCATED, Plain(pack::edge_moves::run)).only_if(LOOPS),
    THREAD_JUMPS,
    Pass::switched("tails", CfgOptimizer, ALLOCATED, Untidy(pack::tails::run))
        .grows().tidied_by(&[THREAD_JUMPS]),
    Pass::switched("tails", CfgOptimizer, ALLOCATED, Untidy(pack::tails::run_on_switches))
        .grows().tidied_by(&[THREAD_JUMPS]),

    FRAME,
    Pass::switched("copy-to-combine", CopyToCombine, FRAMED, Plain(pack::combine::run)),
    THREAD_JUMPS,
    LAYOUT,
    PACKETIZE,
];

/// Beyond what the phases say: every run of the first pass comes before every run of the second,
/// for this reason.
#[rustfmt::skip]
const ORDER: &[(&str, &str, &str)] = &[
    ("remove-extends", "prove-alignment", "it needs the assumptions that the second drops"),
    ("wide-products", "gen-extract", "it looks for shifts and masks, not for fields"),
    ("small-division", "reciprocal", "the second would divide by a constant at run time"),
    ("short-copies", "count-loops", "a loop that makes a call cannot be counted"),
    ("saturate", "if-convert", "it leaves arms empty"),
    ("vectorize", "halves", "the vectoriser has its own forms of what the second selects"),
    ("halves", "prove-alignment", "it needs the assumptions that the second drops"),
    ("merge-arms", "if-convert", "what both arms compute should not count against them"),
    ("if-convert", "count-loops", "a loop of one block has only its own exit to choose from"),
    ("rotate", "count-loops", "a counter that may wrap must be tested last"),
    ("split-branches", "count-loops", "a counter needs an exit to itself"),
    ("hoist-masks", "count-loops", "a bound must be made outside its loop"),
    ("reciprocal", "count-loops", "a loop that calls a routine cannot be counted"),
    ("park", "count-loops", "the passes from there on compute liveness, which it keeps linear"),
    ("search-hvx", "count-loops", "it copies loops, and starts them again part of the way through"),
    ("count-loops", "vectorize-hvx", "it takes counted loops"),
    ("vectorize-hvx", "vectorize", "the second takes the loops that are left for short counts"),
    ("vectorize-hvx", "jam", "HVX does more for a nest"),
    ("reassociate", "retime", "the first would put the chain back as it was"),
    ("vectorize", "unroll", "a vectorised loop has fewer iterations to write out"),
    ("vectorize", "strength-reduction", "the loops that it makes need pointers too"),
    ("version", "vectorize-hvx", "the vectorisers take no access that can trap"),
    ("version", "implied-checks", "the first needs each access's clamp"),
    ("test-alignment", "clamps", "it tests the index, which the second hides"),
    ("separate", "strength-reduction", "the loops that it makes need pointers too"),
    ("sink", "exit-values", "what leaves a loop may read its counters"),
    ("sink", "hoist", "what leaves for a rare path needs no register throughout the loop"),
    ("heads", "schedule", "the copies that it makes need their places"),
    ("schedule", "spill", "the order decides what is live"),
    ("version", "test-alignment", "one test before a loop is better than one in it"),
    ("test-alignment", "align", "the second takes apart whatever is still in doubt"),
    ("align", "memops", "a memop must be aligned"),
    ("strength-reduction", "exit-values", "the counters that it leaves unused can then go"),
    ("bit-tests", "hoist", "it changes which constants need an extender"),
    ("flatten", "count-loops", "what it unrolls leaves a level of hardware loop free"),
    ("no-wrap", "count-loops", "its test makes the count exact"),
    ("vectorize", "carry", "the vectoriser has its own way with values from earlier iterations"),
    ("hoist", "fuse", "an invariant product should leave its loop, not join a sum"),
    ("fuse", "pipeline", "a modulo schedule needs the final instructions"),
    ("expand-condsets", "pipeline", "a modulo schedule needs the final instructions"),
    ("expand-atomics", "propagate", "the second must see the registers that the locked loops use"),
];

/// Checks the lists against their phases and against [`ORDER`], while this crate is compiled.
const _: () = {
    check_phases(QUICK);
    check_phases(OPTIMIZING);

    let mut index = 0;
    while index < ORDER.len() {
        let (first, second, reason) = ORDER[index];
        if runs(first).1 >= runs(second).0 {
            panic!("{}", reason);
        }
        index += 1;
    }
};

const fn check_phases(passes: &[Pass]) {
    let (mut phase, mut index) = (Phase::Ssa, 0);
    while index < passes.len() {
        let pass = &passes[index];
        assert!(pass.takes(phase), "a pass does not take the phase that the one before leaves");
        if let Some(next) = pass.leaves {
            assert!(!pass.is_optional(), "a pass that changes the phase can be left out");
            phase = next;
        }
        index += 1;
    }
    assert!(matches!(phase, Phase::Packed));
}

/// Where in [`OPTIMIZING`] a pass first runs, and where it last does.
const fn runs(name: &str) -> (usize, usize) {
    let (mut found, mut index) = (None, 0);
    while index < OPTIMIZING.len() {
        if OPTIMIZING[index].name.eq_ignore_ascii_case(name) {
            found = Some((if let Some((first, _)) = found { first } else { index }, index));
        }
        index += 1;
    }
    found.expect("`ORDER` names a pass that is not in the list")
}
