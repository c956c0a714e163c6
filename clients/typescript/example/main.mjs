import { Client, RunError, startHost } from "blockhost-client";

const host = await startHost(["--log-level", "warning"]);
const client = new Client(host.address);
try {
  const items = ["one", 9007199254740993n];
  for await (const { name, value } of client.stream("StepThroughListBlock", { items })) {
    console.log(`${name} ${value}`);
  }

  const { pins } = await client.run("TextStatisticsBlock", { text: "to be or not" });
  console.log(`words ${pins.words?.[0]}`);

  const inputs = [{ text: "a b c" }, { txt: "a typo" }];
  for await (const { index, pins, error } of client.batch("TextStatisticsBlock", inputs)) {
    console.log(`input ${index}: ${error ? error.code : pins.words?.[0]}`);
  }

  await client.run("StepThroughListBlock", { items: "no list" });
} catch (error) {
  if (!(error instanceof RunError)) throw error;
  console.log(`${error.code} at ${error.violations[0]?.path}`);
} finally {
  client.close();
  await host.stop();
}
