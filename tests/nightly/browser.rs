//! The HTML report in Chromium, driven through its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::desk::{Desk, list, text};
use crate::formats::hostile_record;
use crate::support::{PATIENCE, eventually, has_programs, is_root};

/// With no network, and in a process namespace that ends with it.
const START: &str = r#"exec timeout -s KILL 300 unshare --net --pid --mount-proc --fork --kill-child chromium \
    --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --window-size=1200,2000 --user-data-dir="$0" \
    --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1"#;

struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
}

impl Browser {
    fn open(desk: &Desk, page: &str) -> Self {
        let mut start = Command::new("sh");
        start.args(["-c", START]).arg(desk.path("profile")).env("HOME", desk.path(""));
        let mut child = start.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({"url": format!("file://{}", desk.path(page).display())}));
        assert!(eventually(PATIENCE, || browser.evaluate("document.title && document.readyState") == "complete"));
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let mut message: Value = serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium ended")).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    /// What the page shows with the pointer on a cell.
    fn hover(&mut self, map: usize, row: usize, column: usize) -> String {
        let pointer = self.evaluate(&format!(
            "{{ const {{ canvas, margin, pitch }} = maps[{map}];
                canvas.scrollIntoView(); const box = canvas.getBoundingClientRect();
                const at = (index) => (margin + (index + 0.5) * pitch) * box.width / canvas.width;
                ({{type: 'mouseMoved', x: box.left + at({column}), y: box.top + at({row})}}) }}"
        ));
        let mut shown = Value::Null;
        // A page takes no input until it has been painted.
        eventually(PATIENCE, || {
            self.call("Input.dispatchMouseEvent", pointer.clone());
            shown = self.evaluate("document.querySelector('#tip:not([hidden])')?.innerText");
            shown.is_string()
        });
        text(&shown).to_owned()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends when its pipe closes, and waiting closes it.
        let _ = self.child.wait();
    }
}

#[test]
fn the_page_loads_nothing_logs_nothing_and_shows_a_pair_on_hover() {
    if !is_root() || !has_programs(&["chromium"]) {
        return;
    }
    let desk = Desk::new();
    hostile_record(&desk);
    desk.run("report hostile.json --html page.html").expect_code(1);
    let record: Value = serde_json::from_str(&desk.read("hostile.json")).unwrap();
    let pair =
        list(&record["measurements"]).find(|m| m["from"] == "node02" && text(&m["to"]).starts_with('=')).unwrap();

    let mut browser = Browser::open(&desk, "page.html");
    let tip = browser.hover(0, 1, 5);
    let rate: f64 =
        tip.lines().nth(1).and_then(|line| line.strip_suffix(" Gb/s, too slow")).expect(&tip).parse().unwrap();
    assert!(tip.starts_with("node02 to =1+1\"\\</script><img"), "{tip}");
    assert!((rate - pair["gbps"].as_f64().unwrap()).abs() < 0.06, "{tip}");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    let count =
        |methods: &[&str]| browser.events.iter().filter(|event| methods.contains(&text(&event["method"]))).count();
    let logged = count(&["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"]);
    assert_eq!((logged, count(&["Network.requestWillBeSent"])), (0, 1), "{:#?}", browser.events);
}

#[test]
fn each_rail_has_a_map_and_a_large_fabric_is_folded_around_its_bad_cable() {
    if !is_root() || !has_programs(&["chromium"]) {
        return;
    }
    let desk = Desk::new();
    let faults = "[{cable: leaf17~spine2, rail: 1, link: 4xEDR}, {nodes: n02, rail: 1, rate: 120 Gb/s}]";
    let fabric = format!("{{rails: 2, nodes_per_leaf: 2, spines: 2, faults: {faults}}}");
    desk.write("plan.yaml", format!("nodes: n[01-40]\nsimulate: {fabric}\ntests: {{bandwidth: {{pairs: ring}}}}"));
    desk.run("run plan.yaml --html page.html").expect_code(1);

    let mut browser = Browser::open(&desk, "page.html");
    assert!(browser.hover(2, 1, 2).contains("too slow"));
    assert!(browser.evaluate("KINDS[maps[1].cell(1 * 40 + 2).kind].meaning") == "meets the mark");
    let mut texts = |selector: &str| {
        let all = browser.evaluate(&format!("[...document.querySelectorAll('{selector}')].map((e) => e.textContent)"));
        list(&all).map(|value| text(value).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(texts("h2")[0], "SIMULATED Work list");
    assert_eq!(texts(".wiring path.bad title"), ["cable rail1-leaf17:34~rail1-spine2:17"]);
    let alone = texts(".wiring g:not(.folded) text:first-of-type");
    assert_eq!(alone, ["rail1-spine1", "rail1-spine2", "rail1-leaf1", "rail1-leaf17"]);
    assert!(texts(".wiring .folded").len() <= 8);
}
