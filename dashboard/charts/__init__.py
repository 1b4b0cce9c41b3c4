"""Pure: data frames in, Plotly figures out."""
