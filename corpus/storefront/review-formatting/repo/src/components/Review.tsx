import { Stars } from "./Stars";

type Props = { author: string; rating: number; body: string };

export function Review({ author, rating, body }: Props) {
  const html = body.replace(/\n/g, "<br />");
  return (
    <article className="review">
      <h3>{author}</h3>
      <Stars rating={rating} />
      <p dangerouslySetInnerHTML={{ __html: html }} />
    </article>
  );
}
