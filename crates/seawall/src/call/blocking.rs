//! A call that blocks its thread while it waits.

use super::course::Course;
use super::settle::{Classifier, Job, Setback, Waits};
use super::{Attempt, Guard, Walk};
use crate::error::Error;

#[inline]
pub fn call<G, O, C, W, T, E>(
    guard: &G,
    walk: Walk,
    mut job: Job<O, C, W, E>,
) -> Result<T, Error<E>>
where
    G: Guard,
    O: FnMut(Attempt) -> Result<T, E>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    let mut course = Course::new(guard, walk);
    let mut kept = None;
    loop {
        let setback = match course.enter_blocking() {
            Ok(()) => {
                let result = job.start(&mut course);
                match job.judge(result) {
                    Ok(value) => {
                        course.succeed();
                        return Ok(value);
                    }
                    Err(setback) => setback,
                }
            }
            Err(rejection) if course.holds_nothing() => {
                return Err(job.turn_away(&mut course, rejection));
            }
            Err(rejection) => Setback::Refused(rejection),
        };
        if let Some(result) = job.settle(&mut course, &mut kept, setback) {
            return result;
        }
    }
}
