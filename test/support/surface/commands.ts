/** The first column of each line under a heading of commander's help. */
function termsUnder(help, heading) {
  const sections = help.split(/\n\n/).filter((section) => heading.test(section.split("\n")[0]));
  return sections.flatMap((section) => [...section.matchAll(/^ {2}(\S.*?)(?: {2}|$)/gm)].map(([, term]) => term));
}

function flagFacts(term) {
  const value = term.includes("<") ? " with a value" : "";
  return [...term.matchAll(/(?:^|, )(--?[\w-]+)/g)].map(([, flag]) => `takes ${flag}${value}`);
}

function argumentFacts(help) {
  const usage = /^Usage: (.*)/.exec(help)[1].match(/<[^>]*>|\[[^\]]*\]/g) ?? [];
  return usage
    .filter((word) => word !== "[options]" && word !== "[command]")
    .flatMap((word, at) => [
      `takes argument ${at + 1}, ${word.slice(1, -1)}`,
      `${word.startsWith("<") ? "needs" : "does without"} argument ${at + 1}`,
    ]);
}

/** `helpOf` gives what `rampline ...words --help` prints. */
export async function commandSurface(helpOf, words = []) {
  const help = await helpOf(words);
  const surface = {
    [["rampline", ...words].join(" ")]: [...argumentFacts(help), ...termsUnder(help, /options:$/i).flatMap(flagFacts)],
  };
  for (const term of termsUnder(help, /^Commands:$/)) {
    const [name] = term.split(" ");
    if (name !== "help") Object.assign(surface, await commandSurface(helpOf, [...words, name]));
  }
  return surface;
}
