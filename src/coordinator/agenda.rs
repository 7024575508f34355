//! The work that can be done now. Halving and students make some runs wait for others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Experiment;
use super::data::Selection;
use crate::digest::Digest;
use crate::report::{self, System};
use crate::store::{Plan, PlannedRun, Store};

/// What a group is to do for one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Its position in the plan.
    pub run: usize,
    /// The epochs to train it to.
    pub epochs: usize,
    /// Whether a student needs its probabilities.
    pub teaches: bool,
    /// If it is a student that has yet to be trained.
    pub teacher: Option<Teacher>,
}

/// An ensemble or run, as it was settled on dev.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Teacher {
    pub members: Vec<(f64, Digest)>,
    pub threshold: Option<f32>,
}

#[derive(Clone, Copy)]
pub struct Agenda<'a> {
    pub experiment: &'a Experiment,
    pub plan: &'a Plan,
    pub store: &'a Store,
}

impl<'a> Agenda<'a> {
    /// The orders, one at most for each id, that advance the `wanted` runs and need wait for nothing.
    pub fn orders(
        self,
        wanted: impl Fn(&PlannedRun) -> bool,
        failed: &BTreeSet<Digest>,
    ) -> Result<Vec<Order>> {
        let Self { plan, store, .. } = self;
        let allowances = report::allowances_given(store, plan, &|run| failed.contains(run))?;
        let (mut orders, mut students) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, run) in
            plan.runs.iter().enumerate().filter(|(_, run)| wanted(run) && !failed.contains(&run.id))
        {
            let order =
                Order { run: at, epochs: allowances[at].epochs(&run.spec), teaches: false, teacher: None };
            match &run.spec.settings.teacher {
                _ if self.is_met(&order) => {}
                Some(teacher) if !store.is_finished(&run.id) => {
                    students.entry(teacher).or_default().push(order)
                }
                _ => orders.push(order),
            }
        }
        if !students.is_empty() {
            // A run that failed may yet be trained and win a cut, so a teacher waits for it.
            let results = report::evaluate_without_forfeits(store, plan)?;
            for (teacher, students) in students {
                let teacher = System::named(teacher, &results, plan);
                orders
                    .extend(teacher.map(|teacher| self.for_students(students, &teacher)).unwrap_or_default());
            }
        }
        orders.sort_by_key(|order| Reverse((order.teaches, order.epochs)));
        orders.retain(|order| !failed.contains(&self.run(order).id));
        Ok(orders
            .into_iter()
            .unique_by(|order| &self.run(order).id)
            .sorted_by_key(|order| order.run)
            .collect())
    }

    /// The students' own orders once their teacher has read what they learn from, and until then the teacher's.
    fn for_students(self, students: Vec<Order>, teacher: &System) -> Vec<Order> {
        let teach = |(_, member): &(f64, &PlannedRun)| Order {
            run: self.plan.runs.iter().position(|run| run.id == member.id).expect("it is of this plan"),
            epochs: member.spec.settings.epochs as usize,
            teaches: true,
            teacher: None,
        };
        let unread = teacher.members.iter().map(teach).filter(|order| !self.is_met(order)).collect_vec();
        let members = teacher.members.iter().map(|(weight, run)| (*weight, run.id.clone())).collect();
        let teacher = Some(Teacher { members, threshold: teacher.threshold });
        let taught = students.into_iter().map(|order| Order { teacher: teacher.clone(), ..order });
        if unread.is_empty() { taught.collect() } else { unread }
    }

    pub fn run(self, order: &Order) -> &'a PlannedRun {
        &self.plan.runs[order.run]
    }

    /// The texts that `order` stores probabilities for, once its run has finished.
    pub fn predicted(self, order: &Order) -> impl Iterator<Item = &'a Selection> {
        let data = &self.experiment.data;
        data.predicted(&self.run(order).spec).chain(order.teaches.then_some(&data.taught))
    }

    /// The share of its run's epochs that `order` asks for.
    pub fn goal(self, order: &Order) -> f64 {
        order.epochs as f64 / f64::from(self.run(order).spec.settings.epochs)
    }

    pub fn is_met(self, order: &Order) -> bool {
        let (store, id) = (self.store, &self.run(order).id);
        if store.is_finished(id) {
            !store.has_work(id)
                && self.predicted(order).all(|part| store.has_probabilities(id, &part.split.texts))
        } else {
            self.goal(order) < 1.0
                && store.progress(id).is_some_and(|progress| progress.epochs.len() >= order.epochs)
        }
    }
}
