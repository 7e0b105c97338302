# Two agents research a topic at the same time, and a model writes up what they found.
#   NEWS_URL=... PAPERS_URL=... MODEL_URL=http://localhost:11434/v1 dragoman apply examples/research.yaml --account lab
#   dragoman run research --account lab --text "Sodium-ion batteries"
dragoman: 1

agents:
  # Searching twice does no harm, so a call that a crash interrupts is simply made again.
  news: {card: {env: NEWS_URL}, idempotent: true}
  papers: {card: {env: PAPERS_URL}, idempotent: true}

models:
  default: {base_url: {env: MODEL_URL}, model: llama3.2}

recipes:
  brief:
    description: A short brief from research notes.
    prompt:
      system: Write a brief of at most five sentences. Use only the notes, and say so if a source gave none.
      user: |
        Topic: {{ input.topic }}
        News: {{ input.news | default('none', true) }}
        Papers: {{ input.papers | default('none', true) }}

workflows:
  research:
    description: Research a topic in the news and in papers.
    examples: [Sodium-ion batteries]
    defaults:
      timeout: 2m
      retry: {attempts: 2, backoff: 1s}
    steps:
      - id: sources
        parallel:
          news:
            - {id: search_news, agent: news, text: "{{ input }}", on_error: skip}
          papers:
            - {id: search_papers, agent: papers, text: "{{ input }}", on_error: skip}
      - id: nothing
        if: "{{ steps.search_news.status == 'failed' and steps.search_papers.status == 'failed' }}"
        fail: {code: no_sources, message: No source could be reached.}
      # The last step gives the answer, so its text is streamed to the caller.
      - id: write
        recipe: brief
        input:
          topic: "{{ input }}"
          news: "{{ steps.sources.output.news }}"
          papers: "{{ steps.sources.output.papers }}"
    tests:
      - name: both sources go into the brief
        text: Sodium-ion batteries
        mocks:
          search_news: &news {text: Prices fell.}
          search_papers: {text: Cells last longer.}
          write: &brief {text: They are cheaper and last longer.}
        expect: They are cheaper and last longer.
        steps: {write: {input: {topic: Sodium-ion batteries, news: Prices fell., papers: Cells last longer.}}}
      - name: one source is enough
        text: Sodium-ion batteries
        mocks: {search_news: *news, search_papers: &down {error: {code: unreachable}}, write: *brief}
        steps: {write: {input: {news: Prices fell., papers: null}}}
      - name: with no source, the model is not asked
        text: Sodium-ion batteries
        mocks: {search_news: *down, search_papers: *down}
        error: no_sources
        steps: {write: {status: skipped}}

hosted:
  researcher:
    title: Research agent
    description: Briefs you on a topic.
    skills: [research]
