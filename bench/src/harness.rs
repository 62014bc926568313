//! Runs all subjects in interleaved rounds, so that drift and noise reach all alike.

use crate::cases::Case;
use crate::runtime;
use crate::stretch::{Sample, Stretch};
use crate::subject::Subject;

const WARM_UP_ROUNDS: usize = 3;
const TIMED_ROUNDS: usize = 100;
const COUNTING_ROUNDS: usize = 5;

/// The fewest undisturbed rounds that make a median worth reporting.
const ENOUGH_ROUNDS: usize = 15;

/// Long enough to hide a reading of the clock, short enough that threads stop together.
const BATCH_NS: f64 = 50_000.0;

/// All subjects of a case at one number of threads.
pub struct Comparison {
    pub case: &'static Case,
    pub threads: usize,
    pub measurements: Vec<Measurement>,
}

/// One subject's cost per call.
pub struct Measurement {
    pub subject: &'static str,
    pub ns: f64,
    pub allocations: f64,
}

/// Measures each of `cases` on one thread, and on two threads that share a policy.
///
/// Every round visits every subject of every case, so a few noisy seconds spoil no figure.
pub fn compare(cases: &[&'static Case]) -> Vec<Comparison> {
    compare_on(cases, &[1, 2])
}

/// Measures one case on this thread.
pub fn alone(case: &'static Case) -> Vec<Measurement> {
    compare_on(&[case], &[1]).remove(0).measurements
}

fn compare_on(cases: &[&'static Case], thread_counts: &[usize]) -> Vec<Comparison> {
    let mut groups = Vec::new();
    for &case in cases {
        for &threads in thread_counts {
            let subjects = runtime::in_task(|_| (case.subjects)());
            let warm_up = |subject| Series::warmed_up(case, subject, threads);
            let series: Vec<_> = subjects.into_iter().map(warm_up).collect();
            groups.push((case, threads, series));
        }
    }
    for round in 1..=TIMED_ROUNDS {
        for (_, _, series) in &mut groups {
            series.iter_mut().for_each(Series::time);
        }
        if cases.len() > 1 && round % (TIMED_ROUNDS / 10) == 0 {
            eprintln!("round {round} of {TIMED_ROUNDS}");
        }
    }
    groups
        .into_iter()
        .map(|(case, threads, series)| Comparison {
            case,
            threads,
            measurements: series.into_iter().map(Series::finish).collect(),
        })
        .collect()
}

/// The rounds of one subject.
struct Series {
    stretch: Stretch,
    samples: Vec<Sample>,
}

impl Series {
    fn warmed_up(case: &'static Case, subject: Subject, threads: usize) -> Self {
        let mut stretch = Stretch {
            case,
            subject,
            threads,
            batch: 100,
            count_allocations: false,
        };
        let mut rounds = [(); WARM_UP_ROUNDS].map(|()| stretch.run().ns());
        stretch.batch = (BATCH_NS / median(&mut rounds)).ceil() as u64;
        Self {
            stretch,
            samples: Vec::with_capacity(TIMED_ROUNDS),
        }
    }

    fn time(&mut self) {
        self.samples.push(self.stretch.run());
    }

    fn finish(mut self) -> Measurement {
        self.stretch.count_allocations = true;
        let counted = (0..COUNTING_ROUNDS)
            .map(|_| self.stretch.run())
            .fold(Sample::default(), Sample::merge);
        Measurement {
            subject: self.stretch.subject.name,
            ns: self.ns(),
            allocations: counted.allocations as f64 / counted.calls as f64,
        }
    }

    /// Alone, noise only adds time, so the minimum is best. Under contention the minimum would be
    /// the round in which the threads met least, so it is the median of those that ran together.
    fn ns(&self) -> f64 {
        let all = self.samples.iter();
        if self.stretch.threads == 1 {
            return all.map(Sample::ns).fold(f64::INFINITY, f64::min);
        }
        let undisturbed = all.clone().filter(|sample| sample.undisturbed());
        let mut rounds: Vec<_> = undisturbed.map(Sample::ns).collect();
        if rounds.len() < ENOUGH_ROUNDS {
            eprintln!(
                "warning: {} in {} had its CPUs in only {} of {TIMED_ROUNDS} rounds; \
                 its figure for {} threads is unreliable",
                self.stretch.subject.name,
                self.stretch.case.name,
                rounds.len(),
                self.stretch.threads,
            );
            rounds = all.map(Sample::ns).collect();
        }
        median(&mut rounds)
    }
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;
    use crate::cases::Expect;
    use crate::operation::{flaky, immediate, succeed};

    fn case(expect: Expect, subjects: fn() -> Vec<Subject>) -> &'static Case {
        Box::leak(Box::new(Case {
            name: "test",
            expect,
            targets: &[],
            subjects,
        }))
    }

    #[test]
    fn allocations_are_counted_per_call_on_both_threads() {
        let subjects = || {
            let boxing = |input| succeed(*black_box(Box::new(input)));
            vec![
                Subject::blocking("plain", succeed),
                Subject::blocking("boxing", boxing),
            ]
        };
        let measurements = &compare(&[case(Expect::Success, subjects)])[1].measurements;
        assert_eq!(measurements[0].allocations, 0.0);
        assert_eq!(measurements[1].allocations, 1.0);
    }

    #[test]
    #[should_panic(expected = "leaky in test: expected Rejection")]
    fn a_subject_that_admits_what_it_should_reject_fails() {
        let subjects = || vec![Subject::blocking("leaky", flaky)];
        compare(&[case(Expect::Rejection, subjects)]);
    }

    #[test]
    #[should_panic(expected = "eager in test: expected SuccessAfterYield")]
    fn a_subject_that_skips_the_yield_fails() {
        let subjects = || vec![Subject::future("eager", immediate)];
        compare(&[case(Expect::SuccessAfterYield, subjects)]);
    }
}
