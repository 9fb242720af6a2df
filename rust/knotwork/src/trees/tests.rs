//! Properties of the fitted parts, checked against their plain meaning.

use proptest::prelude::*;
use rand::RngExt;
use serde_json::{Value, json};

use super::condition::merged;
use super::cubist::{Grid, Variant};
use super::{Condition, Test, cart, cubist, m5};
use crate::num::folds::rng;
use crate::{Column, Estimator, Exec, Frame, Kind, Model, Predictor};

/// Columns of numbers on a grid, the first with gaps; then level codes; and a target.
struct Table {
    columns: Vec<Vec<f64>>,
    y: Vec<f64>,
}

impl Table {
    const LEVELS: [&str; 4] = ["a", "b", "c", "d"];

    fn new(rows: usize, numeric: usize, seed: u64) -> Self {
        let mut rng = rng(seed);
        let mut draw = |steps| (0..rows).map(|_| f64::from(rng.random_range(0..steps))).collect();
        let mut columns: Vec<Vec<f64>> = (0..numeric).map(|_| draw(20)).collect();
        columns.push(draw(4));
        let mut y: Vec<f64> = draw(10);
        for (row, y) in y.iter_mut().enumerate() {
            *y += (columns[0][row] - 8.0).abs() * columns[numeric][row] + columns[numeric - 1][row];
        }
        columns[0].iter_mut().skip(1).step_by(7).for_each(|value| *value = f64::NAN);
        Self { columns, y }
    }

    fn frame(&self) -> Frame<'_> {
        let mut columns: Vec<_> = self.columns.iter().map(|own| Column::numbers(own)).collect();
        let levels = Kind::Category(Self::LEVELS.map(String::from).into());
        let category = columns.pop().map(|codes| codes.of(levels));
        Frame::from_columns(columns.into_iter().chain(category))
    }
}

fn condition(column: usize) -> impl Strategy<Value = Condition> {
    let codes = || prop::collection::btree_set(0..5_u32, 0..5).prop_map(Vec::from_iter);
    let threshold = || (0..5).prop_map(f64::from);
    let test = match column {
        0 => prop_oneof![threshold().prop_map(Test::AtMost), threshold().prop_map(Test::Above)]
            .boxed(),
        _ => prop_oneof![codes().prop_map(Test::In), codes().prop_map(Test::NotIn)].boxed(),
    };
    let test = prop_oneof![8 => test, 1 => Just(Test::Always), 1 => Just(Test::Never)];
    (test, any::<bool>()).prop_map(move |(test, missing)| Condition { column, test, missing })
}

proptest! {
    #[test]
    fn merging_keeps_the_meaning(all in prop::collection::vec((0..2_usize).prop_flat_map(condition), 0..7)) {
        let short = merged(&all);
        prop_assert!(short.len() <= 3);
        let values = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, f64::NAN];
        for row in values.iter().flat_map(|&a| values.map(|b| [a, b])) {
            let holds = |list: &[Condition]| list.iter().all(|own| own.holds(row[own.column]));
            prop_assert_eq!(holds(&short), holds(&all));
            prop_assert!(all.iter().all(|own| own.negated().holds(row[0]) != own.holds(row[0])));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    #[test]
    fn the_index_equals_testing_every_rule(rows in 60..250_usize, n_committees in 1..4_usize, seed: u64) {
        let table = Table::new(rows, 2, seed);
        let params = cubist::Params { n_committees, ..Default::default() };
        let fitted = params.fit(&table.frame(), &table.y).unwrap();
        // Repeating the members makes the rules fill more than one group of the index.
        let mut file = serde_json::to_value(&fitted).unwrap();
        file["members"] = json!(fitted.members().iter().cycle().take(100).collect::<Vec<_>>());
        let model: cubist::Model = serde_json::from_value(file).unwrap();
        for (row, found) in model.predict(&table.frame()).unwrap().into_iter().enumerate() {
            let entry = |column: usize| table.columns[column][row];
            let member = |rules: &Vec<cubist::Rule>| {
                let covering = rules.iter().filter(|r| r.conditions.iter().all(|c| c.holds(entry(c.column))));
                let values = covering.map(|r| r.clamp.apply(r.model.value(entry, model.schema().features())));
                values.clone().sum::<f64>() / values.count() as f64
            };
            prop_assert_eq!(found, model.members().iter().map(member).sum::<f64>() / 100.0);
        }
    }

    #[test]
    fn each_cell_of_a_grid_is_its_variant(numeric in 1..6_usize, seed: u64) {
        let (table, exec) = (Table::new(150, numeric, seed), Exec::serial());
        let (x, params) = (table.frame(), cubist::Params { n_committees: 2, ..Default::default() });
        let model = params.fit(&x, &table.y).unwrap();
        let grid = Grid { n_committees: vec![1, 2], neighbors: vec![0, 2, 9] };
        let cells = model.predict_grid(&x, &grid, &exec).unwrap().0;
        for cell in 0..6 {
            let (members, neighbors) = (grid.n_committees[cell / 3], grid.neighbors[cell % 3]);
            let size = Variant { n_committees: Some(members), neighbors: Some(neighbors) };
            let expected = model.variant(size, &exec).unwrap().predict(&x).unwrap();
            prop_assert!(cells.iter().skip(cell).step_by(6).eq(&expected));
        }
    }
}

/// The JSON pointer of every number and list under `value`.
fn pointers(value: &Value, path: &str, found: &mut Vec<String>) {
    found.extend((value.is_number() || value.is_array()).then(|| path.to_owned()));
    let items = value.as_array().into_iter().flatten().enumerate().take(3);
    let fields = value.as_object().into_iter().flatten().map(|(key, own)| (key.clone(), own));
    for (key, child) in items.map(|(at, own)| (at.to_string(), own)).chain(fields) {
        pointers(child, &format!("{path}/{key}"), found);
    }
}

#[test]
fn a_damaged_file_is_refused_or_still_works() {
    let table = Table::new(60, 3, 0);
    let (x, y) = (table.frame(), &table.y);
    let models: [Model; 3] = [
        cubist::Params { neighbors: Some(3), ..Default::default() }.fit(&x, y).unwrap().into(),
        m5::Params { prune: false, max_depth: Some(2), ..Default::default() }
            .fit(&x, y)
            .unwrap()
            .into(),
        cart::Params { max_depth: Some(2), ..Default::default() }.fit(&x, y).unwrap().into(),
    ];
    for model in models {
        let file: Value = serde_json::from_str(&model.to_json().unwrap()).unwrap();
        let (mut places, mut refused) = (Vec::new(), 0);
        pointers(&file["model"], "/model", &mut places);
        for place in &places {
            for damage in [json!(0), json!(3), json!(u32::MAX), json!(-1e308), json!([])] {
                let mut damaged = file.clone();
                *damaged.pointer_mut(place).unwrap() = damage;
                let Ok(loaded) = Model::from_json(damaged.to_string()) else {
                    refused += 1;
                    continue;
                };
                assert_eq!(loaded.predict(&x).unwrap().len(), 60);
                assert!(!loaded.summary().to_string().is_empty());
                assert!(loaded.attribute("rules").is_some());
            }
        }
        assert!(refused > places.len());
    }
}
