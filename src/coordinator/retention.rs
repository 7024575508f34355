//! Under `keep_weights = "needed"`, runs that nothing needs lose their weights. They are trained again if that changes.

use std::collections::HashSet;

use anyhow::Result;

use crate::digest::Digest;
use crate::manifest::KeepWeights;
use crate::selection::{RunState, Selector};
use crate::store::{Origin, Plan, PlannedRun, Store};

/// The runs of `plan` whose weights it needs, or may yet need.
fn needed(store: &Store, plan: &Plan) -> Result<HashSet<Digest>> {
    match plan.keep_weights {
        KeepWeights::All => Ok(plan.runs.iter().map(|run| run.id.clone()).collect()),
        KeepWeights::Needed => {
            Selector::given(store, plan, RunState::all(store, plan, |_, _| false)?).needed_weights()
        }
    }
}

/// Removes the weights of `plan`'s runs that neither it nor another experiment in the store needs.
pub fn drop_unneeded(store: &Store, plan: &Plan, origin: &Origin) -> Result<()> {
    if plan.keep_weights == KeepWeights::All {
        return Ok(());
    }
    let mut kept = needed(store, plan)?;
    for name in store.experiments() {
        for other in store.plans(&name)?.iter().filter(|saved| saved.origin.as_ref() != Some(origin)) {
            kept.extend(needed(store, &other.plan)?);
        }
    }
    for run in plan.runs.iter().filter(|run| !kept.contains(&run.id) && store.has_weights(&run.id)) {
        if RunState::of(store, plan, run)?.is_complete() {
            store.drop_weights(&run.id)?;
        }
    }
    Ok(())
}

/// Removes the `wanted` runs that have no weights but need them now, so that they are trained again.
pub fn reopen(store: &Store, plan: &Plan, wanted: impl Fn(&PlannedRun) -> bool) -> Result<()> {
    let is_bare =
        |run: &&PlannedRun| wanted(run) && store.is_finished(&run.id) && !store.has_weights(&run.id);
    let bare: Vec<_> = plan.runs.iter().filter(is_bare).collect();
    let needed = if bare.is_empty() { HashSet::new() } else { needed(store, plan)? };
    for run in bare {
        if (needed.contains(&run.id) || !RunState::of(store, plan, run)?.is_complete())
            && store.remove_run(&run.id)?
        {
            tracing::info!("{}: its weights were not kept, so it is trained again", run.spec.name);
        }
    }
    Ok(())
}
