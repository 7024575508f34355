//! Each check gives its figures, or an error if they are out of bounds.

use anyhow::{Result, ensure};
use tch::{Device, Kind};

use super::toy::{self, TAGS, Toy};
use crate::cluster::{Exchange, Group};
use crate::model::{Compute, Layout};
use crate::pretrained::{Dropout, Family, Module, Parameter};
use crate::text::Tag;
use crate::torch::host;
use crate::train::{StepOptions, Stepper};

fn alone() -> Result<Exchange> {
    Exchange::new(Group::alone(), Device::Cpu)
}

/// The relative error that rounding alone stays under.
fn tolerance(compute: Compute) -> f32 {
    if compute.kind == Kind::Float { 1e-4 } else { 5e-2 }
}

fn within(what: &str, found: &[f32], expected: &[f32], tolerance: f32) -> Result<f32> {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| value * value).sum::<f32>().sqrt();
    let error =
        norm(&mut found.iter().zip(expected).map(|(a, b)| a - b)) / norm(&mut expected.iter().copied());
    ensure!(
        found.len() == expected.len() && error <= tolerance,
        "{what} off by {error:.1e}, which is over {tolerance:.0e}"
    );
    Ok(error)
}

/// The largest relative error of any parameter's gradient on one batch.
fn compare_gradients(
    found: &mut Stepper,
    expected: &mut Stepper,
    batch: usize,
    tolerance: f32,
) -> Result<f32> {
    let texts = toy::texts(batch);
    found.find_gradients(batch, &toy::labelled(&texts))?;
    expected.find_gradients(batch, &toy::labelled(&texts))?;
    found.tagger.architecture.parameters(TAGS).into_iter().try_fold(0.0, |worst: f32, (parameter, _)| {
        let of = |stepper: &Stepper| stepper.tagger.extract(&stepper.gradients.values()?, parameter);
        let what = format!("the gradient of {parameter:?} is");
        Ok(worst.max(within(&what, &of(found)?, &of(expected)?, tolerance)?))
    })
}

pub fn equals_the_cpu(compute: Compute) -> Result<String> {
    let (exchange, texts) = (alone()?, toy::texts(0));
    let (mut logits, mut gradients) = (0.0_f32, 0.0_f32);
    for family in [Family::Bert, Family::MegatronBert] {
        let stepper = |compute| Toy { family, ..Toy::new(compute) }.stepper(1, &exchange);
        let (mut found, mut expected) = (stepper(compute)?, stepper(Compute::new(Device::Cpu, Kind::Float))?);
        let of = |stepper: &Stepper| toy::logits(&stepper.tagger, &toy::labelled(&texts));
        logits = logits.max(within("logits are", &of(&found)?, &of(&expected)?, tolerance(compute))?);
        gradients = gradients.max(compare_gradients(&mut found, &mut expected, 0, tolerance(compute))?);
    }
    Ok(format!("logits within {logits:.0e}, gradients within {gradients:.0e}"))
}

/// With the masks held, the loss must change along the gradient as the gradient says. It does not
/// if the backward pass drops other values than the forward one.
pub fn dropout_gradient(compute: Compute) -> Result<String> {
    let (exchange, texts) = (alone()?, toy::texts(0));
    let dropout = Dropout { attention: 0.6, ..Dropout::uniform(Family::Bert, 0.2) };
    let (distance, tolerance) = if compute.kind == Kind::Float { (0.02, 0.01) } else { (0.1, 0.1) };
    let mut worst = 0.0_f32;
    for family in [Family::Bert, Family::MegatronBert] {
        for parameter in [Module::Qkv(1), Module::Words].map(Parameter::Weight) {
            let mut stepper = Toy { family, dropout, ..Toy::new(compute) }.stepper(1, &exchange)?;
            let range = stepper.tagger.layout.range(parameter)?;
            stepper.find_gradients(0, &toy::labelled(&texts))?;
            let gradient = Layout::part(stepper.gradients.with_loss(), range.clone())?;
            let slope = gradient.f_norm()?.f_double_value(&[])?;
            let direction = gradient.f_div_scalar(slope)?;
            let mut loss_after_moving = |distance: f64| {
                let _ = Layout::part(stepper.tagger.master(), range.clone())?
                    .f_add_(&direction.f_mul_scalar(distance)?)?;
                stepper.tagger.refresh()?;
                stepper.find_gradients(0, &toy::labelled(&texts))?;
                anyhow::Ok(stepper.gradients.loss()?.f_double_value(&[])?)
            };
            let measured =
                (loss_after_moving(distance)? - loss_after_moving(-2.0 * distance)?) / (2.0 * distance);
            let what = format!("the slope along {parameter:?} is");
            worst = worst.max(within(&what, &[slope as f32], &[measured as f32], tolerance)?);
        }
    }
    Ok(format!("within {worst:.0e} of finite differences"))
}

pub fn learns(compute: Compute) -> Result<String> {
    const STEPS: usize = 50;
    let exchange = alone()?;
    let dropout = Dropout::uniform(Family::Bert, 0.1);
    let mut stepper = Toy { dropout, ..Toy::new(compute) }.stepper(STEPS, &exchange)?;
    for step in 0..STEPS {
        let _ = stepper.step(step, &toy::labelled(&toy::texts(step)))?;
    }
    let unseen = toy::texts(STEPS);
    let sequences = toy::labelled(&unseen);
    let gold: Vec<Tag> = sequences.iter().flat_map(|sequence| &sequence.labels).flatten().copied().collect();
    let found: Vec<Tag> =
        toy::logits(&stepper.tagger, &sequences)?.chunks(TAGS).map(Tag::likeliest).collect();
    let f1 = crate::score::token_f1(&gold, &found);
    ensure!(f1 >= 0.95, "F1 is {f1:.3} after {STEPS} steps");
    Ok(format!("F1 {f1:.3} after {STEPS} steps"))
}

/// Each batch comes three times: to run eagerly, to be captured, and to be replayed.
pub fn graphs_equal_eager(compute: Compute) -> Result<String> {
    const STEPS: usize = 12;
    let exchange = alone()?;
    let losses = |graphs| -> Result<Vec<f32>> {
        let mut stepper =
            Toy { options: StepOptions { graphs }, ..Toy::new(compute) }.stepper(STEPS, &exchange)?;
        (0..STEPS)
            .map(|step| Ok(host::download(&stepper.step(step, &toy::labelled(&toy::texts(step % 4)))?)?[0]))
            .collect()
    };
    let error = within("losses are", &losses(true)?, &losses(false)?, tolerance(compute))?;

    // A replay must draw the masks of its own step, not those that were captured.
    let dropout = Dropout { attention: 0.5, feed_forward: 0.5, ..Dropout::default() };
    let mut stepper = Toy { options: StepOptions { graphs: true }, dropout, ..Toy::new(compute) }
        .stepper(STEPS, &exchange)?;
    let mut loss_at = |step| {
        stepper.find_gradients(step, &toy::labelled(&toy::texts(0)))?;
        anyhow::Ok(stepper.gradients.loss()?.f_double_value(&[])?)
    };
    let [first, second, third, first_again] = [loss_at(0)?, loss_at(1)?, loss_at(2)?, loss_at(0)?];
    ensure!(second != third && first == first_again, "dropout does not follow the step");
    Ok(format!("losses of {STEPS} steps within {error:.0e}"))
}

/// Collective.
pub fn group_equals_one_rank(compute: Compute, group: &Exchange) -> Result<String> {
    let one = alone()?;
    let (mut found, mut expected) =
        (Toy::new(compute).stepper(1, group)?, Toy::new(compute).stepper(1, &one)?);
    // Agreeing also keeps each rank's communicator open until all have their sums.
    let error = group.group.agree(compare_gradients(&mut found, &mut expected, 0, tolerance(compute)))?;
    Ok(format!("gradients within {error:.0e} of one rank's"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kernels;

    #[test]
    fn running_out_of_memory_changes_no_gradient_until_one_text_is_too_much() {
        let (exchange, texts) = (alone().unwrap(), toy::texts(0));
        let compute = Compute { kernels: Kernels::Portable, ..Compute::new(Device::Cpu, Kind::Float) };
        let stepper = || Toy::new(compute).stepper(1, &exchange).unwrap();
        let gradients = |mut stepper: Stepper, bytes| {
            host::with_tensors_up_to(bytes, || stepper.find_gradients(0, &toy::labelled(&texts)))?;
            host::download(stepper.gradients.with_loss())
        };
        let [roomy, tight] = [usize::MAX, 80_000].map(|bytes| gradients(stepper(), bytes).unwrap());
        assert!(roomy != tight, "the second was summed in more parts");
        within("gradients are", &tight, &roomy, 1e-5).unwrap();
        assert!(crate::torch::is_out_of_memory(&gradients(stepper(), 10_000).unwrap_err()));
    }
}
