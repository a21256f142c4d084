"use strict";
// Users' text only ever enters the page as text nodes and attribute values.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Give a menu these [value, label] options, keeping its choice if that is among them. */
function fill(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, label]) => new Option(label ?? value, value)));
  if (options.some(([value]) => String(value) === chosen)) select.value = chosen;
}

function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

function sourceLink(url) {
  return /^https?:\/\//i.test(url ?? "") && make("a", { href: url, rel: "noreferrer", target: "_blank" }, "source");
}

function showArticles() {
  const ERRORS = {
    boundary: "wrong boundary",
    role: "wrong role",
    type: "wrong event type",
    spurious: "not labelled",
    missed: "missed",
  };
  const [collections, readers, errors, choice] = ["collection", "reader", "error", "choice"].map((name) =>
    byId(`article-${name}`),
  );
  const collection = () => data.collections[collections.value];
  const eventsOf = (article) => article.readings[readers.value] ?? [];
  const verdicts = (article) => eventsOf(article).flatMap((event) => event.arguments.map((argument) => argument[3]));
  const COLOURS = { right: "right", boundary: "near", type: "near", missed: "missed", "": "labelled" };
  const colour = (verdict) => COLOURS[verdict] ?? "wrong";

  function markedText(text, events) {
    const characters = Array.from(text); // offsets count code points
    const spans = [];
    for (const event of events) {
      const found = [["trigger", event.trigger, event.start, "trigger"]];
      found.push(...event.arguments.map(([role, words, start, verdict]) => [role, words, start, colour(verdict)]));
      for (const [role, words, start, kind] of found) {
        if (start !== null) spans.push({ role, kind, start, end: start + Array.from(words).length });
      }
    }
    const edges = [...new Set([0, characters.length, ...spans.flatMap((span) => [span.start, span.end])])];
    edges.sort((first, second) => first - second);
    return edges.slice(1).map((end, index) => {
      const words = characters.slice(edges[index], end).join("");
      const covering = spans.filter((span) => span.start <= edges[index] && end <= span.end);
      if (!covering.length) return words;
      const kinds = new Set(covering.map((span) => span.kind));
      const shade = ["right", "near", "wrong", "missed", "labelled"].find((kind) => kinds.has(kind));
      const isFlawed = shade === "right" && ["near", "wrong", "missed"].some((kind) => kinds.has(kind));
      const className = [shade, isFlawed && "flawed", kinds.has("trigger") && "trigger"].filter(Boolean).join(" ");
      return make("mark", { className, title: [...new Set(covering.map((span) => span.role))].join(", ") }, words);
    });
  }

  function eventCard(event, isChosen, onclick) {
    const name = [event.trigger && make("b", {}, `${event.trigger} `), event.type];
    const lines = event.arguments.flatMap(([role, words, , verdict, correction]) => {
      const remark = ERRORS[verdict] && ` ${ERRORS[verdict]}${correction && `, should be ${correction}`}`;
      const text = make("span", { className: colour(verdict) }, words);
      return [make("dt", {}, role), make("dd", {}, text, remark && make("small", {}, remark))];
    });
    const missed = event.missed && make("span", { className: "tag missed" }, "missed event");
    const button = make("button", { onclick, ariaPressed: String(isChosen) }, name, missed);
    return make("div", { className: "event" }, button, make("dl", {}, lines));
  }

  function draw(chosenEvent) {
    const article = collection().articles[choice.value];
    if (!article) return byId("article").replaceChildren(make("p", {}, "No article has such an error."));
    const events = eventsOf(article);
    const cards = events.map((event) =>
      eventCard(event, event === chosenEvent, () => draw(event === chosenEvent ? undefined : event)),
    );
    const nothing = readers.value in article.readings ? "No events." : "This model was not tested on this article.";
    byId("article").replaceChildren(
      make("h3", {}, article.title || article.id, " ", make("small", {}, article.date, " ", sourceLink(article.url))),
      make("p", { className: "text", lang: "zh" }, markedText(article.text, chosenEvent ? [chosenEvent] : events)),
      make("div", { lang: "zh" }, cards.length ? cards : nothing),
    );
  }

  function list() {
    fill(readers, collection().readers.map((name) => [name]));
    const totals = tally(collection().articles.flatMap(verdicts));
    const kinds = Object.entries(ERRORS).filter(([kind]) => totals.has(kind));
    fill(errors, [["", "anything"], ...kinds.map(([kind, label]) => [kind, `${label} (${totals.get(kind)})`])]);
    const options = [];
    collection().articles.forEach((article, index) => {
      const found = verdicts(article);
      const wrong = found.filter((verdict) => verdict in ERRORS).length;
      const label = `${index + 1}. ${(article.title || article.text).slice(0, 30)}`;
      if (!errors.value || found.includes(errors.value)) {
        options.push([index, wrong ? `${label} (${count(wrong, "error")})` : label]);
      }
    });
    fill(choice, options);
    draw();
  }

  function step(by) {
    choice.selectedIndex = (choice.selectedIndex + by + choice.length) % choice.length;
    draw();
  }

  fill(collections, data.collections.map((one, index) => [index, one.name]));
  collections.onchange = readers.onchange = errors.onchange = list;
  choice.onchange = () => draw();
  byId("article-previous").onclick = () => step(-1);
  byId("article-next").onclick = () => step(1);
  list();

  const news = data.collections.findIndex((one) => one.name === "news");
  const places = new Map(data.collections[news]?.articles.map((article, index) => [article.id, index]));
  const open = (id) => {
    collections.value = news;
    list();
    choice.value = places.get(id);
    draw();
    byId("articles").scrollIntoView();
  };
  return (id) => places.has(id) && make("button", { onclick: () => open(id) }, "read");
}

function showExercises(readButton) {
  const PAGE = 15;
  const MOST_MONTHS = 36;
  const UNDATED = "undated";
  const [search, country, partner, type, period, onlyNew] = ["search", "country", "partner", "type", "period", "new"].map(
    (name) => byId(`exercise-${name}`),
  );
  const countryName = (code) => data.countries[code] ?? code;
  let matching = [];

  function words(exercise) {
    const countries = [...exercise.countries, ...exercise.countries.map(countryName)];
    const parts = [exercise.name, ...countries, ...exercise.places, ...exercise.mentions.map((mention) => mention[1])];
    return (exercise.words ??= parts.join(" ").toLowerCase());
  }

  function entry(exercise) {
    const { name, start, end, month, countries, places, mentions } = exercise;
    const when = start ? [start, end !== start && end].filter(Boolean).join(" to ") : month ? `reported ${month}` : UNDATED;
    const opening = Array.from(mentions[0][1]);
    const summary = make(
      "summary",
      {},
      make("time", {}, when),
      name ? make("b", {}, name) : opening.slice(0, 32).join("") + (opening.length > 32 ? "…" : ""),
      [...countries.map(countryName), ...places.slice(0, 2)].map((text) => make("span", { className: "tag" }, text)),
      exercise.new && make("span", { className: "tag new" }, "new"),
      make("small", {}, ` ${count(mentions.length, "mention")}`),
    );
    const sentences = mentions.map(([article, sentence, url]) => make("li", {}, sentence, readButton(article), sourceLink(url)));
    return make("details", { className: "exercise", lang: "zh" }, summary, make("ul", {}, sentences));
  }

  /** A bar for each month, or for each year where the months would be too many. Choosing one narrows to it. */
  function drawTimeline(exercises) {
    const year = /^\d{4}/.exec(period.value)?.[0];
    const dated = exercises.map((one) => one.month).filter((month) => month && month.startsWith(year ?? "")).sort();
    const serial = (month) => 12 * month.slice(0, 4) + Math.max(month.slice(5) - 1, 0);
    const [first, last] = year ? [12 * year, 12 * year + 11] : [dated[0], dated.at(-1)].map((month) => serial(month ?? ""));
    const length = last - first < MOST_MONTHS ? "YYYY-MM".length : "YYYY".length;
    const counts = tally(dated.map((month) => month.slice(0, length)));
    const months = Array.from({ length: dated.length && last - first + 1 }, (_, index) => first + index);
    const keys = new Set(months.map((at) => `${Math.floor(at / 12)}-${String((at % 12) + 1).padStart(2, "0")}`.slice(0, length)));
    const tallest = Math.max(1, ...[...keys].map((key) => counts.get(key) ?? 0));
    const bars = [...keys].map((key, index) => {
      const number = counts.get(key) ?? 0;
      const onclick = () => {
        period.value = period.value === key ? key.slice(0, 4).repeat(key.length > 4) : key;
        filter();
      };
      const properties = { onclick, disabled: !number, ariaPressed: String(period.value === key) };
      return make(
        "button",
        { ...properties, title: `${key}: ${count(number, "exercise")}` },
        make("span", {}, number && String(number)),
        make("i", { style: `height: ${(5.5 * number) / tallest}rem` }),
        make("span", {}, key.slice(5) || key),
        make("span", {}, key.length > 4 && (!index || key.endsWith("-01")) && key.slice(0, 4)),
      );
    });
    byId("timeline").replaceChildren(...bars);
    if (!period.value) byId("timeline").scrollLeft = byId("timeline").scrollWidth;
  }

  function showMore() {
    const list = byId("exercise-list");
    list.append(...matching.slice(list.childElementCount, list.childElementCount + PAGE).map(entry));
    byId("exercise-more").hidden = list.childElementCount === matching.length;
  }

  function filter() {
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const anyTime = data.exercises.filter(
      (one) =>
        [country.value, partner.value].every((code) => !code || one.countries.includes(code)) &&
        (!type.value || one.type === type.value) &&
        (!onlyNew?.checked || one.new) &&
        terms.every((term) => words(one).includes(term)),
    );
    matching = anyTime.filter((one) => (one.month || UNDATED).startsWith(period.value));
    drawTimeline(anyTime);
    byId("exercise-count").textContent = `${matching.length.toLocaleString("en")} of ${count(data.exercises.length, "exercise")}, newest first`;
    byId("exercise-list").replaceChildren();
    showMore();
  }

  const commonest = (values, label) =>
    [...tally(values)].sort((a, b) => b[1] - a[1]).map(([value, number]) => [value, `${label(value)} (${number})`]);
  const countries = commonest(data.exercises.flatMap((one) => one.countries), countryName);
  const periods = data.exercises.flatMap((one) => (one.month ? [one.month.slice(0, 4), one.month] : [UNDATED]));
  for (const select of [country, partner]) fill(select, [["", "any"], ...countries]);
  fill(type, [["", "any"], ...commonest(data.exercises.map((one) => one.type), String)]);
  fill(period, [["", "any"], ...[...new Set(periods)].map((key) => [key])]);
  byId("exercises").onchange = ({ target }) => target === search || filter();
  search.oninput = filter;
  byId("exercise-more").onclick = showMore;
  filter();
}

function showMistakes() {
  const [models, detectors] = [byId("mistake-model"), byId("mistake-detector")];

  function group({ kind, name, wrong, of, examples }, pictures, open) {
    const figures = examples.map(({ file, label, predicted, score, picture }) => {
      const caption = kind === "adversarial" ? `${label} → ${predicted}` : label;
      return make(
        "figure",
        {},
        picture !== null && make("img", { src: pictures[picture], alt: caption }),
        make("figcaption", {}, caption, make("br"), make("small", {}, `${file}, score ${score}`)),
      );
    });
    const what = { adversarial: `${name}: missed`, clean: "clean images: flagged", edit: `after ${name}: flagged` }[kind];
    const summary = make("summary", {}, `${what} ${wrong} of ${of}`);
    return make("details", { open }, summary, make("div", { className: "pictures" }, figures));
  }

  function draw() {
    const model = data.mistakes[models.value];
    fill(detectors, Object.keys(model.detectors).map((name) => [name]));
    const { rate, groups } = model.detectors[detectors.value];
    const part = (title, wanted) => {
      const own = groups.filter(wanted).sort((a, b) => b.wrong / b.of - a.wrong / a.of);
      const flawless = own.filter((one) => !one.wrong).map((one) => one.name || "clean images");
      return [
        make("h3", {}, title),
        ...own.filter((one) => one.wrong).map((one, index) => group(one, model.pictures, !index)),
        make("p", { className: "note" }, flawless.length && `None for ${flawless.join(", ")}.`),
      ];
    };
    byId("mistake-list").replaceChildren(
      ...part(`Missed attacks, at a threshold for ${rate}% false alarms`, (one) => one.kind === "adversarial"),
      ...part("False alarms", (one) => one.kind !== "adversarial"),
    );
  }

  fill(models, data.mistakes.map((one, index) => [index, one.model]));
  models.onchange = detectors.onchange = draw;
  draw();
}

const readButton = data.collections.length ? showArticles() : () => null;
if (data.exercises.length) showExercises(readButton);
if (data.mistakes.length) showMistakes();
